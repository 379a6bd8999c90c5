#pragma once

#include "device/driver.hpp"
#include "device/host_ranges.hpp"
#include "device/staging.hpp"

#include <weft/layout.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace weft::detail {

/// A worker's access to GPUs: it finds out where a buffer is, and copies between any two. Until the program has loaded
/// a driver, all memory is the host's.
class Devices {
public:
    /// A budget of 0 says that this host has no driver, so that nothing is ever asked.
    Devices(std::size_t staging_bytes, bool may_start_thread)
        : are_possible_(staging_bytes != 0), host_ranges_(may_start_thread), staging_(staging_bytes) {}

    [[nodiscard]] bool are_possible() const noexcept { return are_possible_; }

    /// Whether a buffer is known to be on the host without a look at it. `said` is what the program says of it.
    [[nodiscard]] bool rules_out(MemoryType said) const noexcept {
        if (!are_possible_) [[likely]] {
            return true;
        }
        return said == MemoryType::host;
    }
    /// Whether the buffer is on a device.
    [[nodiscard]] bool holds(Bytes buffer, MemoryType said = MemoryType::unknown) {
        return !rules_out(said) && !buffer.empty() && (said == MemoryType::device ? has_driver() : ask(buffer));
    }
    template <class Buffers>
    [[nodiscard]] bool holds_any(const Buffers& buffers, MemoryType said = MemoryType::unknown) {
        if (rules_out(said)) return false;
        for (const Bytes buffer : buffers) {  // NOLINT(readability-use-anyofallof): `holds` has a default argument
            if (holds(buffer, said)) return true;
        }
        return false;
    }
    std::optional<DeviceAllocation> find(const void* address);

    /// Done for null, and otherwise done, pending or a failure.
    Status query(DeviceEvent event) { return event == nullptr ? Status() : query_driver(event); }

    // These wait for their end. Either side may be on the host or on a device.

    /// The two may overlap.
    Status copy(std::byte* to, Bytes from);
    /// If `data` is on a device, copies it into `room` and makes it point there.
    Status bring_to_host(Bytes& data, std::vector<std::byte>& room) {
        if (!holds(data)) return {};
        room.resize(data.size());
        return copy(room.data(), std::exchange(data, room));
    }
    /// Between a list of buffers and their bytes in a row on the host.
    Status gather(Parts from, std::byte* to);
    Status scatter(const std::byte* from, std::span<const std::span<std::byte>> to);
    /// The same for the blocks of a layout, as far as the packed bytes reach.
    Status pack(const Layout& layout, Bytes from, std::span<std::byte> packed);
    Status unpack(const Layout& layout, Bytes packed, std::span<std::byte> to);

    /// Afterwards no copy that has been started touches its memory.
    void wait_for_copies() noexcept {
        if (driver_) driver_->wait_for_copies();
    }

    /// See `Staging::take`.
    std::unique_ptr<Staging::Buffer> take_staging(const void* near, Staging::Direction direction, std::uint32_t& held) {
        return staging_.take(driver(), near, direction, held);
    }

    /// Only once some buffer has been found on a device.
    [[nodiscard]] Driver& driver() const noexcept { return *driver_; }

private:
    bool has_driver();
    bool ask(Bytes buffer);
    Status query_driver(DeviceEvent event);
    template <class Buffer, class Copy>
    Status for_each_run(std::span<const Buffer> buffers, Copy copy);

    bool are_possible_;
    std::uint64_t libraries_seen_ = 0;
    std::unique_ptr<Driver> driver_;
    HostRanges host_ranges_;
    Staging staging_;
};

}  // namespace weft::detail
