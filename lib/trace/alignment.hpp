#pragma once

#include "transport/transport.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace weft::detail {

/// How far this rank's clock is ahead of rank 0's.
struct ClockOffset {
    Time at{};  // by this rank's clock
    Time offset{};
    Time bound{};  // the true offset is within this of it
};

/// Converts this rank's times to rank 0's clock. Clocks drift by microseconds a second, so the offset is measured at
/// the start and at the end, and interpolated linearly.
struct Alignment {
    [[nodiscard]] Time operator()(Time time) const noexcept {
        if (!last || last->at == first.at) return time - first.offset;
        const double way =
            static_cast<double>((time - first.at).count()) / static_cast<double>((last->at - first.at).count());
        return time - first.offset -
               Time(std::llround(way * static_cast<double>((last->offset - first.offset).count())));
    }

    [[nodiscard]] Time bound() const noexcept { return std::max(first.bound, last.value_or(first).bound); }

    ClockOffset first;
    std::optional<ClockOffset> last;
};

}  // namespace weft::detail
