#pragma once

#include <chrono>

namespace weft::detail {

/// A point on the steady clock, or on a simulation's virtual clock. As a deadline, `Instant::max()` means none.
using Instant = std::chrono::steady_clock::time_point;

}  // namespace weft::detail
