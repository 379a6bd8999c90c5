#pragma once

#include "progress/wait_policy.hpp"
#include "trace/event.hpp"

#include <weft/detail/condition.hpp>
#include <weft/worker.hpp>

namespace weft::detail {

/// Whether other messages' errors interrupt a wait, and whether it sends the frames that are still being packed.
enum class WaitKind : std::uint8_t {
    interruptible,    // throws the worker's pending errors, and sends open frames
    uninterruptible,  // holds the caller's memory, so leaves errors for a later wait; sends open frames
    mid_burst,        // waits for room to send: leaves errors, and lets packing go on
};

/// Makes progress until the condition holds, and returns false if the deadline passes first. With one worker, the
/// condition is evaluated under that worker's lock.
bool wait_on(Workers workers, Condition condition, Clock::time_point deadline, WaitKind kind, Awaited awaited);

template <std::predicate Predicate>
bool wait_for(Workers workers, Predicate predicate, Clock::time_point deadline, WaitKind kind, Awaited awaited) {
    return wait_on(workers, Condition(&predicate), deadline, kind, awaited);
}

}  // namespace weft::detail
