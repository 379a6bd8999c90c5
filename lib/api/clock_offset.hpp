#pragma once

#include "progress/wait_policy.hpp"
#include "trace/alignment.hpp"

namespace weft::detail {

/// Measures this rank's clock against rank 0's. It is a collective of all the job's workers, which no other thread may
/// be using, and it runs no handler or callback. Throws if a rank fails or WEFT_CLOSE_TIMEOUT expires.
ClockOffset measure_clock_offset(Workers workers);

}  // namespace weft::detail
