#include "runtime/waiting.hpp"

#include "runtime/callback_scope.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

bool holds(Workers workers, Condition condition, WaitKind kind) {
    const auto lock = workers.size() == 1 ? WorkerCore::of(*workers[0]).guard() : std::unique_lock<WorkerLock>();
    if (kind == WaitKind::open) {
        for (const Worker* const worker : workers) WorkerCore::of(*worker).throw_fault();
    }
    const CallbackScope scope;
    const Serving serving = lock ? WorkerCore::of(*workers[0]).serve() : Serving(served_worker);
    return condition();
}

Patience patience_for(Workers workers) {
    Patience patience = WorkerCore::of(*workers[0]).patience();
    // Spinning would only take the lock, and perhaps the CPU, from the thread that does the work.
    const auto polls = [](const Worker* worker) { return WorkerCore::of(*worker).polls(Caller::program); };
    if (patience.mode == Wait::adaptive && std::none_of(workers.begin(), workers.end(), polls)) {
        patience.mode = Wait::sleep;
    }
    return patience;
}

void refuse_closed(Workers workers) {
    const auto open = [](const Worker* worker) { return !WorkerCore::of(*worker).is_shut_down(); };
    if (std::none_of(workers.begin(), workers.end(), open)) fail(Code::closed, "cannot wait: the runtime is closed");
}

void push_all(Workers workers) {
    for (const Worker* const worker : workers) WorkerCore::of(*worker).push();
}

}  // namespace

Clock::time_point deadline_after(Timeout timeout) noexcept {
    if (timeout == forever) return Clock::time_point::max();
    const Clock::time_point now = Clock::now();
    return now + std::clamp<Clock::duration>(timeout, {}, Clock::time_point::max() - now);
}

bool wait_on(Workers workers, Condition condition, Clock::time_point deadline, WaitKind kind) {
    CallbackScope::forbid("waiting");
    for (const Worker* const worker : workers) WorkerCore::of(*worker).wake_groups();
    const bool ends_burst = kind != WaitKind::inside;
    if (ends_burst && holds(workers, condition, kind)) {
        push_all(workers);
        return true;
    }
    refuse_closed(workers);

    Idler idler(workers, Caller::program, patience_for(workers));
    while (true) {
        std::size_t events = 0;
        for (const Worker* const worker : workers) events += WorkerCore::of(*worker).turn(Caller::program, ends_burst);
        const std::uint64_t generation = generation_of(workers);
        const bool held = holds(workers, condition, kind);
        if (held || (deadline != Clock::time_point::max() && Clock::now() >= deadline)) {
            if (workers.size() > 1) push_all(workers);  // one's handlers may have sent through another
            return held;
        }
        if (events != 0) {
            idler.reset();
        } else {
            idler.idle(generation, deadline);
        }
    }
}

bool wait_until(Workers workers, Condition condition, Timeout timeout) {
    if (workers.empty() || std::find(workers.begin(), workers.end(), nullptr) != workers.end()) {
        fail(Code::invalid_argument, "a wait needs at least one worker, and none may be null");
    }
    return wait_on(workers, condition, deadline_after(timeout), WaitKind::open);
}

}  // namespace weft::detail
