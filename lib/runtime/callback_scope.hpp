#pragma once

#include "base/text.hpp"
#include "protocol/budget.hpp"

#include <string_view>
#include <utility>

namespace weft::detail {

class WorkerCore;

/// The worker whose progress thread this is, or the shared one whose lock it holds while it runs the program's code.
[[gnu::tls_model("initial-exec")]] inline thread_local constinit const WorkerCore* served_worker = nullptr;

/// Sets `served_worker` for a while.
class Serving {
public:
    explicit Serving(const WorkerCore* worker) noexcept : before_(std::exchange(served_worker, worker)) {}
    ~Serving() { served_worker = before_; }
    Serving(const Serving&) = delete;
    Serving& operator=(const Serving&) = delete;

private:
    const WorkerCore* before_;
};

/// Marks this thread as running the program's code inside weft. The rules for handlers hold for every worker that it
/// uses there, not only the one that called it.
class CallbackScope {
public:
    CallbackScope() noexcept { ++depth; }
    ~CallbackScope() { --depth; }
    CallbackScope(const CallbackScope&) = delete;
    CallbackScope& operator=(const CallbackScope&) = delete;

    [[nodiscard]] static Origin origin() noexcept { return depth != 0 ? Origin::handler : Origin::outside; }

    static void forbid(std::string_view call) {
        if (depth != 0) [[unlikely]] {
            fail(Code::wait_in_handler, call, " is not allowed inside a handler, callback or predicate");
        }
    }

    /// For a switch between fibers, which share the thread.
    static unsigned exchange_depth(unsigned other) noexcept { return std::exchange(depth, other); }

private:
    // Read on every turn and every slow send, so it must not cost a call to __tls_get_addr.
    [[gnu::tls_model("initial-exec")]] static inline thread_local constinit unsigned depth = 0;
};

}  // namespace weft::detail
