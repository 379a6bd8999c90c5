#pragma once

#include "runtime/idler.hpp"
#include "trace/alignment.hpp"

namespace weft::detail {

/// Collective over all the job's workers, which nothing else may be using. It runs no handler or callback. Throws if a
/// rank fails, or the time runs out.
ClockOffset measure_clock_offset(Workers workers, Timeout timeout);

}  // namespace weft::detail
