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
    CallbackScope() noexcept { ++depth; }
    ~CallbackScope() { --depth; }
    CallbackScope(const CallbackScope&) = delete;
    CallbackScope& operator=(const CallbackScope&) = delete;

    [[nodiscard]] static Origin origin() noexcept { return depth != 0 ? Origin::handler : Origin::program; }

    /// Throws if this thread is inside a handler. `call` names the forbidden call in the error.
    static void forbid(std::string_view call) {
        if (depth != 0) [[unlikely]] {
            fail(Code::wait_in_handler, call, " is not allowed inside a handler, callback or predicate");
        }
    }

    /// The simulator saves and restores the depth when it switches fibers, because all its ranks share one thread.
    static unsigned exchange_depth(unsigned other) noexcept { return std::exchange(depth, other); }

private:
    // Read on every turn and every slow send, so it must not cost a call to __tls_get_addr.
    [[gnu::tls_model("initial-exec")]] static inline thread_local constinit unsigned depth = 0;
};

}  // namespace weft::detail
