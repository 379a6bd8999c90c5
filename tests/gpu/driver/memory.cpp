// The stand-in's memory. An allocation is a memfd, mapped out of the program's sight, and addresses with no access.

#include "gpu/driver/objects.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <string>

namespace test::cuda {
namespace {

using Kind = Allocation::Kind;

struct Exported {
    int process = 0;
    int file = 0;
    std::uint64_t id = 0;
    Address address = 0;
    std::size_t size = 0;
    std::array<std::uint64_t, 4> unused{};
};

std::byte* pointer_at(Address address) {
    return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

std::byte* map_pages(Address near, std::size_t size, int rights, int file) {
    void* const pages =
        mmap(pointer_at(near), size, rights, file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);
    require(pages != MAP_FAILED, "the stand-in has memory");
    return static_cast<std::byte*>(pages);
}

// The address that was freed last is used again if it can be.
Address last_freed = 0;

Address add_allocation(Allocation allocation) {
    allocation.context = current_context();
    if (allocation.kind != Kind::mapped) {
        allocation.id = ++world().last_id;
        allocation.file = memfd_create("device", MFD_CLOEXEC);
        require(ftruncate(allocation.file, static_cast<off_t>(allocation.size)) == 0, "the stand-in has memory");
    }
    const bool is_hidden = allocation.kind != Kind::managed && allocation.kind != Kind::pinned;
    const std::byte* const hidden = is_hidden ? map_pages(last_freed, allocation.size, PROT_NONE, -1) : nullptr;
    allocation.contents = map_pages(0, allocation.size, PROT_READ | PROT_WRITE, allocation.file);
    const auto address = reinterpret_cast<Address>(is_hidden ? hidden : allocation.contents);
    world().allocations.emplace(address, allocation);
    return address;
}

Result allocate(Address* address, std::size_t size, Kind kind) {
    const std::scoped_lock lock(world().mutex);
    if (size == 0) return invalid_value;
    *address = add_allocation({kind, size});
    return success;
}

// A peer's mapping keeps the old contents, which this makes wrong.
void remove_allocation(Address address) {
    const auto found = world().allocations.extract(address);
    require(!found.empty(), "what is freed has been allocated");
    const Allocation& allocation = found.mapped();
    if (allocation.kind == Kind::mapped || allocation.file < 0) --world().state.objects;
    if (allocation.file < 0) {
        world().state.pinned_bytes -= allocation.size;
        return;
    }
    if (allocation.kind != Kind::mapped) std::memset(allocation.contents, 0xdd, allocation.size);
    if (allocation.contents != pointer_at(address)) munmap(pointer_at(last_freed = address), allocation.size);
    munmap(allocation.contents, allocation.size);
    close(allocation.file);
}

Result free_memory(Address address) {
    const std::scoped_lock lock(world().mutex);
    current_context();
    remove_allocation(address);
    return success;
}

template <class Value>
void store(void* into, Value value) {
    std::memcpy(into, static_cast<const void*>(&value), sizeof(Value));  // NOLINT(bugprone-sizeof-expression)
}

}  // namespace

std::pair<const Address, Allocation>* allocation_at(Address address, std::size_t size) {
    const auto next = world().allocations.upper_bound(address);
    if (next == world().allocations.begin()) return nullptr;
    auto& found = *std::prev(next);
    if (address - found.first >= found.second.size) return nullptr;
    require(size <= found.second.size - (address - found.first), "a copy stays within one allocation");
    return &found;
}

std::byte* contents_at(Address address, std::size_t size) {
    const auto* const found = allocation_at(address, size);
    return found != nullptr ? found->second.contents + (address - found->first) : pointer_at(address);
}

void free_all_in(Context context) {
    std::vector<Address> doomed;
    for (const auto& [address, allocation] : world().allocations) {
        if (allocation.context == context) doomed.push_back(address);
    }
    std::ranges::for_each(doomed, remove_allocation);
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

void* standin_cuda_reach(const void* address, std::size_t size, int* device) {
    const std::scoped_lock lock(world().mutex);
    const auto* const found = allocation_at(reinterpret_cast<Address>(address), size);
    if (found == nullptr || found->second.kind == Kind::pinned) return nullptr;
    *device = found->second.context->device;
    return contents_at(reinterpret_cast<Address>(address), size);
}

Result cuMemAlloc_v2(Address* address, std::size_t size) {
    return allocate(address, size, Kind::plain);
}

Result cuMemAllocAsync(Address* address, std::size_t size, Stream /*stream*/) {
    return allocate(address, size, Kind::pooled);
}

Result cuMemAllocManaged(Address* address, std::size_t size, unsigned /*flags*/) {
    return allocate(address, size, Kind::managed);
}

Result cuMemAllocHost_v2(Address* address, std::size_t size) {
    return allocate(address, size, Kind::pinned);
}

Result cuMemFree_v2(Address address) {
    return free_memory(address);
}

Result cuMemFreeHost(Address address) {
    return free_memory(address);
}

Result cuMemHostRegister_v2(void* memory, std::size_t size, unsigned flags) {
    const std::scoped_lock lock(world().mutex);
    const auto address = reinterpret_cast<Address>(memory);
    require(allocation_at(address) == nullptr && flags == host_register_portable,
            "memory is pinned once, for all contexts");
    world().allocations.emplace(address, Allocation{Kind::pinned, size, pointer_at(address), current_context()});
    world().state.pinned_bytes += size;
    ++world().state.objects;
    return success;
}

Result cuMemHostUnregister(void* memory) {
    return free_memory(reinterpret_cast<Address>(memory));
}

// Some flags are written as one byte, as the real driver does.
Result cuPointerGetAttributes(unsigned count, const Attribute* wanted, void** into, Address address) {
    const std::scoped_lock lock(world().mutex);
    ++world().state.pointer_queries;
    if (!world().is_initialized) return not_initialized;
    if (world().state.has_faulted) return illegal_address;
    const auto* const found = allocation_at(address);
    for (unsigned index = 0; index < count && found != nullptr; ++index) {
        if (wanted[index] == Attribute::range_start && !has_current_context()) return invalid_context;
        const Allocation& memory = found->second;
        void* const value = into[index];
        switch (wanted[index]) {
            case Attribute::context: store(value, memory.kind != Kind::pooled ? memory.context : nullptr); break;
            case Attribute::memory_type:
                store(value, memory.kind == Kind::pinned ? MemoryType::host : MemoryType::device);
                break;
            case Attribute::buffer_id: store(value, memory.id); break;
            case Attribute::is_managed: store(value, memory.kind == Kind::managed); break;
            case Attribute::device_ordinal: store(value, memory.context->device); break;
            case Attribute::is_legacy_ipc_capable: store(value, memory.kind == Kind::plain); break;
            case Attribute::range_start: store(value, found->first); break;
            case Attribute::range_size: store(value, memory.size); break;
        }
    }
    return success;
}

Result cuIpcGetMemHandle(MemoryHandle* handle, Address address) {
    const std::scoped_lock lock(world().mutex);
    const auto* const found = allocation_at(address);
    require(found != nullptr && found->first == address, "a handle is made from the start of an allocation");
    const Allocation& memory = found->second;
    require(memory.context == current_context(), "a handle is made in its allocation's context");
    if (memory.kind != Kind::plain) return invalid_value;
    *handle = std::bit_cast<MemoryHandle>(Exported{getpid(), memory.file, memory.id, address, memory.size});
    return success;
}

Result cuIpcOpenMemHandle_v2(Address* address, MemoryHandle handle, unsigned /*flags*/) {
    const std::scoped_lock lock(world().mutex);
    const auto theirs = std::bit_cast<Exported>(handle);
    ++world().state.handles_refused;
    if (theirs.process == getpid()) return invalid_context;
    if (std::getenv("STANDIN_CUDA_NO_IPC") != nullptr) return invalid_value;  // NOLINT(concurrency-mt-unsafe)
    Allocation* known = nullptr;
    for (auto& [at, memory] : world().allocations) {
        if (memory.exporter != theirs.process || memory.origin >= theirs.address + theirs.size ||
            theirs.address >= memory.origin + memory.size)
            continue;
        if (memory.id != theirs.id || memory.context != current_context()) return already_mapped;
        known = &memory;
        *address = at;
    }
    if (known != nullptr) {
        ++known->openings;
    } else {
        const std::string path = "/proc/" + std::to_string(theirs.process) + "/fd/" + std::to_string(theirs.file);
        const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
        if (file < 0) return invalid_value;
        *address = add_allocation(
            {Kind::mapped, theirs.size, nullptr, nullptr, theirs.id, file, theirs.process, theirs.address});
        ++world().state.objects;
    }
    --world().state.handles_refused;
    ++world().state.handles_opened;
    return success;
}

Result cuIpcCloseMemHandle(Address address) {
    const std::scoped_lock lock(world().mutex);
    auto* const found = allocation_at(address);
    require(found != nullptr && found->second.kind == Kind::mapped && found->second.context == current_context(),
            "a mapping is closed in the context that opened it");
    finish_all_in(current_context());
    if (--found->second.openings == 0) remove_allocation(address);
    return success;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace test::cuda
