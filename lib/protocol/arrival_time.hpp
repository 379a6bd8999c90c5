#pragma once

#include "transport/transport.hpp"

#include <weft/timestamp.hpp>

#include <cstdint>
#include <optional>

namespace weft::detail {

/// When a frame came. It is one word, since everything that waits to be handled keeps one.
class ArrivalTime {
public:
    ArrivalTime() noexcept = default;
    ArrivalTime(Time time, bool by_adapter) noexcept
        : word_(static_cast<std::uint64_t>(time.count()) << 1U | (by_adapter ? 1U : 0U)) {}

    /// Empty if the worker has no clock.
    [[nodiscard]] std::optional<Timestamp> on(std::optional<TimeSource> clock) const noexcept {
        if (!clock) return std::nullopt;
        return Timestamp{Time(word_ >> 1U), *clock, (word_ & 1U) != 0 ? Moment::arrived : Moment::noticed};
    }

private:
    std::uint64_t word_ = 0;
};

}  // namespace weft::detail
