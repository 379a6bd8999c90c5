#pragma once

#include "base/text.hpp"
#include "engine/core/backlog.hpp"

#include <string_view>
#include <utility>

namespace weft::detail {

class WorkerCore;

/// The worker whose lock this thread may hold while it runs the program's code: the worker of a progress thread, or a
/// shared worker that is running a handler. Null otherwise. Using another worker meanwhile could deadlock.
[[gnu::tls_model("initial-exec")]] inline thread_local constinit const WorkerCore* active_worker = nullptr;

/// Sets `active_worker` until the end of the scope.
class ActiveWorkerScope {
public:
    explicit ActiveWorkerScope(const WorkerCore* worker) noexcept : before_(std::exchange(active_worker, worker)) {}
    ~ActiveWorkerScope() { active_worker = before_; }
    ActiveWorkerScope(const ActiveWorkerScope&) = delete;
    ActiveWorkerScope& operator=(const ActiveWorkerScope&) = delete;

private:
    const WorkerCore* before_;
};

/// Marks this thread as running a handler, callback or predicate. The rules for handlers then hold for every worker
/// that the thread uses, not only for the worker that called the handler.
class CallbackScope {
public:
    explicit CallbackScope(WorkerCore& core) noexcept : worker(core), outer_(std::exchange(innermost, this)) {}
    ~CallbackScope() { innermost = outer_; }
    CallbackScope(const CallbackScope&) = delete;
    CallbackScope& operator=(const CallbackScope&) = delete;

    [[nodiscard]] static Origin origin() noexcept { return innermost != nullptr ? Origin::handler : Origin::program; }

    /// Throws if this thread is inside a handler. `call` names the forbidden call in the error.
    static void forbid(std::string_view call) {
        if (innermost != nullptr) [[unlikely]] {
            fail(Code::wait_in_handler, call, " is not allowed inside a handler, callback or predicate");
        }
    }

    /// Null outside handlers. The simulator swaps it when it switches fibers, because all its ranks share one thread.
    /// It is read on every turn and every slow send, so it must not cost a call to __tls_get_addr.
    [[gnu::tls_model("initial-exec")]] static inline thread_local constinit const CallbackScope* innermost = nullptr;

    WorkerCore& worker;                 // that has called the program's code
    mutable unsigned ready_awaits = 0;  // of coroutines, for requests that had ended already

private:
    const CallbackScope* outer_;
};

}  // namespace weft::detail
