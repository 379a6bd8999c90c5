#pragma once

#include "probe/sample.hpp"

#include <cstdint>
#include <functional>

namespace tool::probe {

/// Each is the least of the times that such a share of them does not exceed.
struct Percentiles {
    Nanoseconds min = 0;
    Nanoseconds p50 = 0;
    Nanoseconds p99 = 0;
    Nanoseconds p999 = 0;
    Nanoseconds max = 0;
};

/// Passes on the same times, at least one, whenever it is called.
using Series = std::function<void(const std::function<void(Nanoseconds)>& take)>;

/// Exact, in a few passes and fixed memory. A histogram's rounding would hide all the jitter of a long path.
Percentiles percentiles_of(const Series& series);

}  // namespace tool::probe
