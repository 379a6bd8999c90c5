#pragma once

#include "transport/transport.hpp"

#include <weft/options.hpp>

#include <cstddef>
#include <cstdint>

namespace weft::detail {

/// Twice an offer and a little more, so that some message can always come.
inline constexpr std::size_t least_tag_window = 768;

/// What a worker tells its peers at start-up about sending to it.
struct Terms {
    /// For those that come from a peer.
    [[nodiscard]] bool are_usable() const noexcept;
    bool operator==(const Terms&) const = default;

    std::uint32_t frame_limit = 0;
    std::uint32_t window = 0;        // blocks that each peer may have on their way, or held here
    std::uint32_t frame_window = 0;  // frames that each peer may have on their way
    std::uint32_t reserve = 0;       // blocks lent to peers that ask; 0 where the windows divide the whole budget
    std::uint64_t tag_window = 0;    // bytes of the tagged budget that are each peer's own
};

/// How one worker's memory is divided.
struct Limits {
    /// Throws if the resolved settings contradict each other.
    Limits(const Settings& settings, std::size_t workers_in_job);

    /// Everything that is set aside, as opposed to allocated for a large message.
    [[nodiscard]] std::size_t buffer_bytes() const noexcept;

    [[nodiscard]] std::size_t send_bytes() const noexcept { return send_frames * transport.frame_limit; }

    /// Workers outside the job have a budget of their own, which is taken as it is used.
    [[nodiscard]] Terms outside_terms(std::size_t seat) const noexcept;
    [[nodiscard]] std::uint32_t outside_reserve() const noexcept { return static_cast<std::uint32_t>(hold_blocks / 2); }

    TransportOptions transport;
    Terms terms;
    std::size_t send_frames = 0;
    std::size_t hold_blocks = 0;
    std::size_t backlog_bytes = 0;
    std::size_t lease_bytes = 0;
    std::size_t slot_bytes = 0;  // for the lanes from workers on this host, which are taken as they are used
    std::size_t allocation_limit = 0;
    std::size_t tag_budget = 0;
    Time silence_limit;  // 0 for none
    bool aggregate = true;
};

}  // namespace weft::detail
