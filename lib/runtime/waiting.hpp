#pragma once

#include "runtime/idler.hpp"
#include "trace/event.hpp"

#include <weft/detail/condition.hpp>
#include <weft/worker.hpp>

namespace weft::detail {

enum class WaitKind : std::uint8_t {
    open,    // one of the program's waits: it throws the errors that have come, and ends the burst
    quiet,   // the same, but in a call that must not be left by another message's error
    inside,  // as quiet, for room in a burst that goes on
};

/// Makes progress until the condition holds. With one worker, the condition runs under its lock.
bool wait_on(Workers workers, Condition condition, Clock::time_point deadline, WaitKind kind, Awaited awaited);

template <std::predicate Predicate>
bool wait_for(Workers workers, Predicate predicate, Clock::time_point deadline, WaitKind kind, Awaited awaited) {
    return wait_on(workers, Condition(&predicate), deadline, kind, awaited);
}

}  // namespace weft::detail
