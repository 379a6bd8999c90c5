#pragma once

#include <cstdint>

namespace tool::probe {

using Nanoseconds = std::int64_t;

/// The largest valid stamp, chosen so that a difference of differences cannot overflow. As a time of day it is in 2116.
inline constexpr Nanoseconds latest_stamp = (Nanoseconds{1} << 62) - 1;

/// A probe and its reply. Each end's stamps are on its own clock.
struct Sample {
    Nanoseconds client_sent = 0;
    Nanoseconds server_received = 0;
    Nanoseconds server_sent = 0;
    Nanoseconds client_received = 0;
    std::uint64_t load_bytes = 0;  // of the message that went before it

    /// The round-trip time, without the time that the server took to reply.
    [[nodiscard]] Nanoseconds round_trip() const noexcept {
        return (client_received - client_sent) - (server_sent - server_received);
    }
};

}  // namespace tool::probe
