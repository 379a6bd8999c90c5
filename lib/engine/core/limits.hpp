#pragma once

#include "transport/transport.hpp"

#include <weft/options.hpp>

#include <cstddef>
#include <cstdint>

namespace weft::detail {

/// What an unexpected tagged message takes from its receiver's budget, besides a payload that comes with it.
inline constexpr std::size_t tag_overhead = 320;

/// A little over twice that overhead, so that some tagged message can always be sent.
inline constexpr std::size_t least_tag_window = 768;

/// The limits that a worker tells its peers to keep to when they send to it.
struct ReceiveLimits {
    /// For checking those that come from a peer.
    [[nodiscard]] bool are_usable() const noexcept;
    bool operator==(const ReceiveLimits&) const = default;

    std::uint32_t frame_limit = 0;
    std::uint32_t window = 0;             // blocks that each peer may have in flight or waiting for their handlers
    std::uint32_t frame_window = 0;       // frames that each peer may have in flight
    std::uint32_t shared_blocks = 0;      // that peers may request; 0 where the windows divide the whole budget
    std::uint64_t tag_window = 0;         // bytes of unexpected tagged messages that each peer may send unasked
    std::uint64_t large_frame_limit = 0;  // where the provider takes large frames; 0 for none
};

/// How one worker's memory is divided.
struct Limits {
    /// Throws if the resolved settings contradict each other.
    Limits(const Settings& settings, std::size_t workers_in_job);

    /// All the memory that is set aside, as opposed to allocated for a large message.
    [[nodiscard]] std::size_t buffer_bytes() const noexcept;

    /// For a host that has a GPU's driver. Staging buffers then take most of the leases' share.
    void allow_device_memory() noexcept {
        staging_bytes = lease_bytes / 4 * 3;
        lease_bytes -= staging_bytes;
        transport.device_memory = true;
    }

    [[nodiscard]] std::size_t send_bytes() const noexcept { return send_frames * transport.frame_limit; }

    /// For the n-th dynamic peer. Those have a budget of their own, which is allocated as it is used.
    [[nodiscard]] ReceiveLimits for_dynamic_peer(std::size_t slot) const noexcept;
    [[nodiscard]] std::uint32_t dynamic_shared_blocks() const noexcept {
        return static_cast<std::uint32_t>(hold_blocks / 2);
    }

    TransportOptions transport;
    ReceiveLimits receive;
    std::size_t send_frames = 0;
    std::size_t hold_blocks = 0;  // for frames that have arrived and cannot be handled yet
    std::size_t backlog_bytes = 0;
    std::size_t lease_bytes = 0;
    std::size_t staging_bytes = 0;
    std::size_t cursors = 0;     // a power of two
    std::size_t slot_bytes = 0;  // for the rings from workers on this host, which are allocated as they are used
    std::size_t allocation_limit = 0;
    std::size_t tag_budget = 0;
    Time silence_limit;     // 0 for none
    bool aggregate = true;  // pack small messages into one frame
    bool has_helper = true;
};

}  // namespace weft::detail
