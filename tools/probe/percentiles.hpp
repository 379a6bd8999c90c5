#pragma once

#include "probe/sample.hpp"

#include <cstdint>
#include <functional>

namespace tool::probe {

/// Nearest-rank percentiles: each is the smallest time that the given share of the times does not exceed.
struct Percentiles {
    Nanoseconds min = 0;
    Nanoseconds p50 = 0;
    Nanoseconds p99 = 0;
    Nanoseconds p999 = 0;
    Nanoseconds max = 0;
};

/// A sequence of at least one time. Every call must visit the same times.
using Series = std::function<void(const std::function<void(Nanoseconds)>& take)>;

/// Computes exact percentiles, in a few passes and fixed memory. A histogram's rounding would hide the jitter of a long
/// path.
Percentiles percentiles_of(const Series& series);

}  // namespace tool::probe
