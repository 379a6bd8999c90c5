#pragma once

#include "transport/transport.hpp"

#include <weft/region.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <span>

namespace weft::detail {

/// Where a buffer's bytes are, which decides how they are copied and which protocols can carry them.
enum class MemoryKind : std::uint8_t {
    host,
    device,  // only `Devices` may copy it
    none,    // there is no memory, or the program has it back: it reads as zeros, and what is written is discarded
};

/// The memory behind a `weft::Region`.
struct RegionState {
    std::span<std::byte> memory;
    Allocation allocation;  // empty unless weft has allocated the memory
    Descriptor descriptor;
    const void* owner = nullptr;                 // tells one worker's regions from another's
    std::unique_ptr<Registration> registration;  // null if the data must travel in frames
    std::size_t uses = 0;                        // operations that hold a buffer in it, with the peers' attachments
    std::function<void()> on_use_ended;          // set while it is closing

    MemoryKind kind = MemoryKind::host;
    bool closing = false;
    bool is_polled = false;
    bool dropped = false;              // the program destroyed it without waiting, so the memory may be gone
    std::atomic<bool> closed = false;  // from then on the worker may be gone
};

/// A buffer inside the engine. It does not own its memory.
struct TypedBuffer {
    static TypedBuffer to_write(std::span<std::byte> memory, RegionState* region = nullptr) noexcept {
        return {memory.data(), memory.size(), region, MemoryKind::host};
    }
    /// The engine never writes to the buffer of a send or a put.
    static TypedBuffer to_read(Bytes bytes, RegionState* region = nullptr) noexcept {
        return to_write({const_cast<std::byte*>(bytes.data()), bytes.size()}, region);
    }

    [[nodiscard]] TypedBuffer slice(std::size_t offset, std::size_t length) const noexcept {
        return {data != nullptr ? data + offset : nullptr, length, region, kind};
    }
    [[nodiscard]] std::span<std::byte> bytes() const noexcept { return {data, size}; }
    [[nodiscard]] bool has_memory() const noexcept {
        return kind != MemoryKind::none && (region == nullptr || !region->dropped);
    }
    [[nodiscard]] bool is_on_device() const noexcept { return kind == MemoryKind::device && has_memory(); }
    /// Null unless the buffer lies in a region that is registered with the provider.
    [[nodiscard]] const Registration* registration() const noexcept {
        return region != nullptr ? region->registration.get() : nullptr;
    }

    std::byte* data = nullptr;
    std::size_t size = 0;
    RegionState* region = nullptr;  // that holds the buffer, if the program named one
    MemoryKind kind = MemoryKind::none;
};

/// A put's copy into a region, which may overlap its source. A program may be polling a word there, and memmove can
/// store one twice, which would set a flag again that has just been cleared.
[[gnu::always_inline]] inline void copy_to_region(std::byte* to, Bytes data) noexcept {
    switch (data.size()) {
        case 0: break;
        case 2: std::memmove(to, data.data(), 2); break;
        case 4: std::memmove(to, data.data(), 4); break;
        case 8: std::memmove(to, data.data(), 8); break;
        default: std::memmove(to, data.data(), data.size());
    }
}

/// Copies as much of `data` as fits into `to` from `offset` on, which is not on a device.
inline void copy_at(const TypedBuffer& to, std::size_t offset, Bytes data) noexcept {
    if (offset >= to.size || data.empty() || !to.has_memory()) return;
    std::memcpy(to.data + offset, data.data(), std::min(data.size(), to.size - offset));
}

inline std::size_t total_size(Parts parts) noexcept {
    std::size_t size = 0;
    for (const Bytes part : parts) size += part.size();
    return size;
}

constexpr bool fits(std::uint64_t offset, std::uint64_t size, std::uint64_t whole) noexcept {
    return offset <= whole && size <= whole - offset;
}

/// Converts the regions that the program names. It is a class so that `weft::Region` can befriend it.
class RegionAccess {
public:
    static RegionState* state_of(const Region* region) noexcept {
        return region != nullptr ? region->state_.get() : nullptr;
    }

    static std::shared_ptr<RegionState> share(const Region* region) noexcept {
        return region != nullptr ? region->state_ : nullptr;
    }

    /// Done if an operation of the worker `owner` may name `region` for `memory`.
    static Status check(const void* owner, const RegionState* region, Bytes memory);
};

}  // namespace weft::detail
