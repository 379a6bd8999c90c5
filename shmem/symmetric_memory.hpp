#pragma once

#include <weft/worker.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <vector>

namespace weft::shmem {

/// One PE's copy of a segment.
struct Copy {
    std::byte* mapped = nullptr;  // null unless this process can load and store there
    Descriptor region;
    std::size_t start = 0;  // of the segment, in that region
    std::size_t size = 0;   // 0 if that PE runs another executable
    bool is_local = false;  // it is another PE that shares memory with this one
};

/// A symmetric address at one PE.
struct Place {
    [[nodiscard]] std::byte* mapped() const noexcept {
        return copy->mapped != nullptr ? copy->mapped + offset : nullptr;
    }
    [[nodiscard]] std::size_t in_region() const noexcept { return copy->start + offset; }

    const Copy* copy = nullptr;  // null if the address is not symmetric
    std::size_t offset = 0;
};

/// The memory of which every PE has a copy: the executable's variables, and the segments of the symmetric heap. The
/// copies need not have the same address.
class SymmetricMemory {
public:
    /// A collective call, which registers the executable's variables.
    explicit SymmetricMemory(Worker& worker);

    /// These are collective calls. The first returns no memory, on every PE, if any has too little.
    std::span<std::byte> add_segment(std::size_t size, std::size_t alignment);
    void remove_segment(const std::byte* base);

    /// Any thread may call these at any time. `pe` must be in range.
    [[nodiscard, gnu::always_inline]] Place find(const void* address, std::size_t size, std::size_t pe) const noexcept {
        for (const Entry* entry = table_.load(std::memory_order_acquire); entry->copies != nullptr; ++entry) {
            const std::size_t offset = reinterpret_cast<std::uintptr_t>(address) - entry->base;
            if (offset >= entry->size) continue;
            const Copy& copy = entry->copies[pe];
            return {size <= entry->size - offset && copy.size != 0 ? &copy : nullptr, offset};
        }
        return {};
    }
    /// A number for a symmetric address that is the same on every PE, or 0 for any other address.
    [[nodiscard]] std::uint64_t identity_of(const void* address) const noexcept;

    /// The PEs that share memory with this one, and itself, in order.
    [[nodiscard]] const std::vector<std::uint32_t>& local_pes() const noexcept { return local_pes_; }

private:
    struct Segment {
        Region region;
        std::span<std::byte> memory;
        std::uint64_t serial = 0;
        std::vector<Copy> copies;
        std::vector<std::shared_ptr<std::byte>> mappings;
    };
    struct Entry {
        std::uintptr_t base = 0;
        std::size_t size = 0;
        const Copy* copies = nullptr;  // null at the end of the table
        std::uint64_t serial = 0;
    };

    void register_variables();
    Segment& insert(Region region, std::span<std::byte> memory, std::vector<Copy> copies);
    void publish();

    Worker& worker_;
    std::vector<std::uint32_t> local_pes_;
    std::list<Segment> segments_;  // the newest first, since it is the largest
    std::uint64_t serial_ = 0;
    std::list<std::vector<Entry>> tables_;  // another thread may still be reading an old one
    std::atomic<const Entry*> table_ = nullptr;
};

}  // namespace weft::shmem
