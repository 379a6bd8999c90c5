#include "symmetric_memory.hpp"

#include <link.h>

#include <algorithm>
#include <utility>

namespace weft::shmem {
namespace {

struct Section {
    std::span<std::byte> memory;
    Rights rights = Rights::read;
};

/// What the loader has mapped of the executable. The variables of shared libraries are not symmetric.
std::vector<Section> sections_of_executable() {
    dl_phdr_info executable{};
    const auto take_first = [](dl_phdr_info* object, std::size_t /*size*/, void* result) {
        *static_cast<dl_phdr_info*>(result) = *object;
        return 1;
    };
    dl_iterate_phdr(take_first, &executable);
    const std::span headers(executable.dlpi_phdr, executable.dlpi_phnum);
    const auto relro = std::ranges::find(headers, PT_GNU_RELRO, &ElfW(Phdr)::p_type);
    const std::uintptr_t relro_end = relro != headers.end() ? relro->p_vaddr + relro->p_memsz : 0;

    std::vector<Section> sections;
    const auto add = [&](std::uintptr_t begin, std::uintptr_t end, Rights rights) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        auto* const first = reinterpret_cast<std::byte*>(executable.dlpi_addr + begin);
        if (begin != end) sections.push_back({{first, end - begin}, rights});
    };
    for (const ElfW(Phdr) & header : headers) {
        if (header.p_type != PT_LOAD || (header.p_flags & PF_R) == 0) continue;
        const std::uintptr_t end = header.p_vaddr + header.p_memsz;
        // The loader makes the start of the data read-only, once it has relocated it.
        const std::uintptr_t writable =
            (header.p_flags & PF_W) != 0 ? std::clamp<std::uintptr_t>(relro_end, header.p_vaddr, end) : end;
        add(header.p_vaddr, writable, Rights::read);
        add(writable, end, Rights::read_write);
    }
    return sections;
}

/// What a PE tells the others of its copy.
struct Offer {
    Descriptor region;
    std::size_t start = 0;
};

std::vector<Copy> exchange(Worker& worker, const Offer& own, std::size_t size) {
    std::vector<Copy> copies;
    copies.reserve(worker.size());
    for (const Offer& offer : worker.allgather(own)) {
        const bool is_same = offer.region.size() == own.region.size();
        copies.push_back({.region = offer.region, .start = offer.start, .size = is_same ? size : 0});
    }
    return copies;
}

}  // namespace

SymmetricMemory::SymmetricMemory(Worker& worker) : worker_(worker) {
    const std::vector<std::uint32_t> hosts = worker.allgather(worker.host());
    for (std::uint32_t pe = 0; pe < worker.size(); ++pe) {
        if (pe == worker.index() || (hosts[pe] == worker.host() && worker.provider_to(Rank(pe)) == "local"))
            local_pes_.push_back(pe);
    }
    register_variables();
}

void SymmetricMemory::register_variables() {
    std::vector<Section> sections = sections_of_executable();
    sections.resize(worker_.allreduce(Reduce::max, sections.size()));  // the PEs may run different executables
    for (const auto& [memory, rights] : sections) {
        Region region = worker_.register_memory(memory, {.rights = rights, .is_polled = true});
        std::vector<Copy> copies = exchange(worker_, {region.descriptor()}, memory.size());
        insert(std::move(region), memory, std::move(copies));
    }
    publish();
}

std::span<std::byte> SymmetricMemory::add_segment(std::size_t size, std::size_t alignment) {
    Region region;
    try {
        region = worker_.allocate_memory(size + alignment, {.is_polled = true});
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the empty region tells the other PEs
    }
    if (worker_.allreduce(Reduce::min, region.memory().size()) == 0) return {};

    const std::size_t start = -reinterpret_cast<std::uintptr_t>(region.memory().data()) % alignment;
    const std::span<std::byte> memory = region.memory().subspan(start, size);
    std::vector<Copy> copies = exchange(worker_, {region.descriptor(), start}, size);
    Segment& segment = insert(std::move(region), memory, std::move(copies));
    for (Copy& copy : segment.copies) {
        if (!copy.is_local) continue;
        const auto& mapping = segment.mappings.emplace_back(worker_.map(copy.region));
        if (mapping) copy.mapped = mapping.get() + copy.start;
    }
    publish();
    worker_.barrier();  // or a local PE's mapping would wait for this PE's helper thread
    return memory;
}

void SymmetricMemory::remove_segment(const std::byte* base) {
    const auto found = std::ranges::find(segments_, base, [](const Segment& segment) { return segment.memory.data(); });
    std::list<Segment> removed;
    removed.splice(removed.end(), segments_, found);
    publish();
    removed.front().region.close();
}

SymmetricMemory::Segment& SymmetricMemory::insert(Region region, std::span<std::byte> memory,
                                                  std::vector<Copy> copies) {
    for (const std::uint32_t pe : local_pes_) copies[pe].is_local = pe != worker_.index();
    copies[worker_.index()].mapped = memory.data();
    return segments_.emplace_front(Segment{std::move(region), memory, ++serial_, std::move(copies), {}});
}

void SymmetricMemory::publish() {
    std::vector<Entry>& table = tables_.emplace_back();
    for (const Segment& segment : segments_) {
        table.push_back({reinterpret_cast<std::uintptr_t>(segment.memory.data()), segment.memory.size(),
                         segment.copies.data(), segment.serial});
    }
    table.emplace_back();
    table_.store(table.data(), std::memory_order_release);
}

std::uint64_t SymmetricMemory::identity_of(const void* address) const noexcept {
    constexpr unsigned offset_bits = 44;
    for (const Entry* entry = table_.load(std::memory_order_acquire); entry->copies != nullptr; ++entry) {
        const std::size_t offset = reinterpret_cast<std::uintptr_t>(address) - entry->base;
        if (offset < entry->size) return (entry->serial << offset_bits) + offset;
    }
    return 0;
}

}  // namespace weft::shmem
