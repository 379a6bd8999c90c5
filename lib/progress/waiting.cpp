#include "progress/waiting.hpp"

#include "progress/callback_scope.hpp"

#include <algorithm>
#include <optional>

namespace weft::detail {
namespace {

bool holds(Workers workers, Condition condition, WaitKind kind) {
    const bool is_alone = workers.size() == 1;
    const auto lock = is_alone ? WorkerCore::of(*workers[0]).guard() : WorkerGuard();
    if (kind == WaitKind::interruptible) {
        for (const Worker* const worker : workers) WorkerCore::of(*worker).throw_pending_error();
    }
    const CallbackScope scope(WorkerCore::of(*workers[0]));
    const ActiveWorkerScope active =
        is_alone ? WorkerCore::of(*workers[0]).mark_active() : ActiveWorkerScope(active_worker);
    return condition();
}

WaitSettings wait_settings_for(Workers workers) {
    WaitSettings wait_settings = WorkerCore::of(*workers[0]).wait_settings();
    // If progress threads do all the polling, spinning would only take the lock, and perhaps the CPU, away from them.
    const auto polls = [](const Worker* worker) { return WorkerCore::of(*worker).polls(Caller::program); };
    if (wait_settings.mode == Wait::adaptive && std::none_of(workers.begin(), workers.end(), polls)) {
        wait_settings.mode = Wait::sleep;
    }
    return wait_settings;
}

void refuse_closed(Workers workers) {
    const auto open = [](const Worker* worker) { return !WorkerCore::of(*worker).is_shut_down(); };
    if (std::none_of(workers.begin(), workers.end(), open)) fail(Code::closed, "cannot wait: the runtime is closed");
}

void push_all(Workers workers) {
    for (const Worker* const worker : workers) WorkerCore::of(*worker).push();
}

bool has_passed(Clock::time_point deadline) noexcept {
    return deadline != Clock::time_point::max() && Clock::now() >= deadline;
}

/// Logs, once, what a wait is waiting for after it has lasted WEFT_EXPLAIN_AFTER.
class LongWaitReporter {
public:
    void note(Workers workers, Time now) {
        if (since_ == never) since_ = now;
        if (now - since_ >= WorkerCore::of(*workers[0]).wait_settings().explain_after) [[unlikely]] {
            explain(workers);
        }
    }

private:
    void explain(Workers workers) {
        if (std::exchange(has_explained_, true)) return;
        for (const Worker* const worker : workers) WorkerCore::of(*worker).explain_long_wait();
    }

    Time since_ = never;
    bool has_explained_ = false;
};

/// The caller holds the lock.
[[gnu::always_inline]] inline void begin_wait(WorkerCore& core, bool ends_burst) {
    core.wake_groups();
    if (ends_burst) core.turn_if_due();
}

// The fast path: one worker that one thread owns. Most waits take it, and latency within a host is only a few rounds of
// its loop.
template <class Predicate>
bool wait_on_private(Workers alone, Predicate condition, Clock::time_point deadline, WaitKind kind) {
    WorkerCore& core = WorkerCore::of(*alone[0]);
    const auto lock = core.guard();
    const bool ends_burst = kind != WaitKind::mid_burst;
    begin_wait(core, ends_burst);
    const CallbackScope scope(core);
    const auto holds = [&] {
        if (core.has_pending_error() && kind == WaitKind::interruptible) core.throw_pending_error();
        return condition();
    };
    if (ends_burst && holds()) {
        core.push();
        return true;
    }
    if (core.is_shut_down()) refuse_closed(alone);
    // The answer that is awaited may depend on the burst's last frames, and a poll is often a system call.
    if (ends_burst && core.engine().outbox().has_unsent()) core.engine().outbox().push();

    const bool is_simulated_poll = simulator != nullptr && has_passed(deadline);
    LongWaitReporter reporter;
    bool should_run_timers = true;
    for (WaitPolicy policy(alone, Caller::program, core.wait_settings());;) {
        std::size_t events = 0;
        if (should_run_timers) {
            events = core.timers().run();
            reporter.note(alone, core.engine().time());
        }
        events += core.advance({true, ends_burst, deadline == Clock::time_point::max()});
        const std::uint64_t generation = core.sleepers().generation();
        if (holds()) return true;
        if (has_passed(deadline)) {
            if (is_simulated_poll) core.pace_simulated_polling(events != 0);
            return false;
        }
        if (events != 0) policy.reset();
        should_run_timers = events != 0 || policy.idle(generation, deadline);
    }
}

/// A wait's place among the threads that wait on one shared worker.
class SharedWait {
public:
    SharedWait(WorkerCore& core, Condition condition, bool is_portable) : core_(core), waiter_(condition, is_portable) {
        const auto lock = core_.guard();
        core_.parking().enter();
    }
    ~SharedWait() {
        const auto lock = core_.take_lock();
        core_.parking().leave(waiter_);
    }
    SharedWait(const SharedWait&) = delete;
    SharedWait& operator=(const SharedWait&) = delete;

    /// Sleeps once if another thread polls for this one, and says whether it did. The caller then tests its condition.
    bool sleep_if_parked(Instant deadline) {
        std::optional<Instant> until;
        {
            const auto lock = core_.guard();
            core_.review_parked();
            next_review_ = core_.parking().next_review();
            if (!is_parked_) return is_parked_ = core_.parking().try_park(waiter_);  // the condition may hold by now
            until = core_.parking().stay_parked(waiter_);
        }
        if (until) waiter_.sleep(std::min(*until, deadline));
        is_parked_ = until.has_value();
        return true;
    }

    [[nodiscard]] bool is_parked() const noexcept { return is_parked_; }
    [[nodiscard]] Instant next_review() const noexcept { return next_review_; }

private:
    WorkerCore& core_;
    Parking::Waiter waiter_;
    bool is_parked_ = false;
    Instant next_review_ = Instant::max();
};

std::size_t turn_each(Workers workers, bool ends_burst, Clock::time_point deadline) {
    std::size_t events = 0;
    for (const Worker* const worker : workers)
        events += WorkerCore::of(*worker).turn(Caller::program, ends_burst, deadline == Clock::time_point::max());
    return events;
}

// What a wait waits for may depend on frames that are still open.
bool test_and_push(Workers workers, Condition condition, WaitKind kind) {
    const bool held = holds(workers, condition, kind);
    push_all(workers);
    return held;
}

[[gnu::noinline]] bool wait_on_any(Workers workers, Condition condition, Clock::time_point deadline, WaitKind kind,
                                   Awaited awaited) {
    const bool ends_burst = kind != WaitKind::mid_burst;
    for (const Worker* const worker : workers) {
        const auto lock = WorkerCore::of(*worker).guard();
        begin_wait(WorkerCore::of(*worker), ends_burst);
    }
    if (ends_burst && test_and_push(workers, condition, kind)) return true;
    refuse_closed(workers);

    const WaitSettings settings = wait_settings_for(workers);
    std::optional<SharedWait> shared;
    if (WorkerCore& first = WorkerCore::of(*workers[0]);
        workers.size() == 1 && first.is_shared() && settings.mode != Wait::spin)
        shared.emplace(first, condition,
                       awaited != Awaited::condition && awaited != Awaited::room && awaited < Awaited::connection);
    WaitPolicy policy(workers, Caller::program, settings);
    for (LongWaitReporter reporter;;) {
        reporter.note(workers, Clock::roughly_now().time_since_epoch());
        const std::size_t events = shared && shared->is_parked() ? 0 : turn_each(workers, ends_burst, deadline);
        const std::uint64_t generation = generation_of(workers);
        const bool held = holds(workers, condition, kind);
        if (held || has_passed(deadline)) {
            if (workers.size() > 1) push_all(workers);  // one's handlers may have sent through another
            return held;
        }
        if (shared && shared->sleep_if_parked(deadline)) continue;
        if (events != 0) {
            policy.reset();
        } else {
            policy.idle(generation, shared ? std::min(deadline, shared->next_review()) : deadline);
        }
    }
}

// The trace attributes a wait on several workers to the first of them.
[[gnu::noinline]] bool wait_recorded(Workers workers, Condition condition, Clock::time_point deadline, WaitKind kind,
                                     Awaited awaited) {
    struct Scope {
        ~Scope() {
            const auto lock = core.take_lock();
            core.recorder()->end_wait(wait);
        }
        WorkerCore& core;
        Recorder::Wait wait;
    };
    WorkerCore& core = WorkerCore::of(*workers[0]);
    const auto begin = [&] {
        const auto lock = core.guard();
        return core.recorder()->begin_wait(awaited);
    };
    const Scope scope{core, begin()};
    return wait_on_any(workers, condition, deadline, kind, awaited);
}

}  // namespace

bool wait_on(Workers workers, Condition condition, Clock::time_point deadline, WaitKind kind, Awaited awaited) {
    CallbackScope::forbid("waiting");
    const WorkerCore& first = WorkerCore::of(*workers[0]);
    if (first.recorder() != nullptr) [[unlikely]] {
        return wait_recorded(workers, condition, deadline, kind, awaited);
    }
    return workers.size() == 1 && first.is_private() ? wait_on_private(workers, condition, deadline, kind)
                                                     : wait_on_any(workers, condition, deadline, kind, awaited);
}

bool wait_until(Workers workers, Condition condition, Timeout timeout) {
    if (workers.empty() || std::find(workers.begin(), workers.end(), nullptr) != workers.end()) {
        fail(Code::invalid_argument, "a wait needs at least one worker, and none may be null");
    }
    // A predicate may be slow, so the helper is let in. A wait on several workers holds no lock for it anyway.
    WorkerCore& first = WorkerCore::of(*workers[0]);
    auto released_condition = [&first, condition] {
        const BiasedLock::Released released(first.engine().lock());
        return condition();
    };
    if (workers.size() == 1 && first.is_private() && first.recorder() == nullptr) [[likely]] {
        CallbackScope::forbid("waiting");
        return wait_on_private(workers, released_condition, deadline_after(timeout), WaitKind::interruptible);
    }
    return wait_on(workers, workers.size() == 1 ? Condition(&released_condition) : condition, deadline_after(timeout),
                   WaitKind::interruptible, Awaited::condition);
}

}  // namespace weft::detail
