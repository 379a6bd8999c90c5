#pragma once

#include <weft/status.hpp>

#include <atomic>
#include <chrono>
#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <variant>

namespace weft {

namespace detail {

class Notifier;
class RequestAwaiter;

/// A suspended coroutine. It is resumed like a callback once its request has ended.
class Waiter {
public:
    virtual void resume() = 0;

protected:
    ~Waiter() = default;
};

/// Which operation a request follows, for `cancel`.
struct OperationId {
    const void* worker = nullptr;
    std::uint64_t id = 0;
};

struct RequestState {
    OperationId operation;
    Status status;
    std::atomic<bool> ended = false;
    std::atomic<Waiter*> waiter = nullptr;
};

struct CounterState {
    std::atomic<std::uint64_t> successes = 0;
    std::atomic<std::uint64_t> errors = 0;
    std::atomic<bool> has_failed = false;  // whoever sets this writes `first_failure`
    std::atomic<bool> has_cause = false;
    Status first_failure;
};

/// The default argument of the shortest calls, since GCC takes a third of such a call to clear a new one.
template <class Options>
inline constinit const Options no_options{};

}  // namespace detail

/// The time limit of a wait, or of an operation counted from the call that posts it. An operation whose timeout expires
/// ends as `timed_out` whatever its peer does, and its buffers may be reused. It may still take effect at the peer: a
/// message whole or not at all, and a put or get in part. It uses RMA only where weft can take the memory back in time.
using Timeout = std::chrono::nanoseconds;
inline constexpr Timeout forever = Timeout::max();

/// Follows one operation, for `Worker::test` and `Worker::wait`, and can be used again once that has ended. It may be
/// moved or dropped at any time; dropping it does not end the operation. Pass it as `{.completion = request}`.
class Request {
public:
    /// `pending`, or how the operation ended. Makes no progress. A request that was never used is `done`.
    Status status() const noexcept {
        if (!state_) return {};
        return state_->ended.load(std::memory_order_acquire) ? state_->status : Code::pending;
    }

private:
    friend class detail::Notifier;
    friend class detail::RequestAwaiter;
    std::shared_ptr<detail::RequestState> state_;  // null if the operation ended in the call, so nothing is allocated
};

/// Counts the operations that have ended. Copies share the counts, and any thread may read them.
class Counter {
public:
    [[nodiscard]] std::uint64_t successes() const noexcept { return state_->successes.load(std::memory_order_acquire); }
    [[nodiscard]] std::uint64_t errors() const noexcept { return state_->errors.load(std::memory_order_acquire); }

    /// The first failure among the operations that have ended, or `done` if there was none.
    Status status() const noexcept {
        return state_->has_cause.load(std::memory_order_acquire) ? state_->first_failure : Status();
    }

private:
    friend class detail::Notifier;
    std::shared_ptr<detail::CounterState> state_ = std::make_shared<detail::CounterState>();
};

/// Runs where handlers run and under their rules, never inside the call that posted its operation.
using Callback = std::function<void(const Status&)>;

/// How the end of an operation is reported: to a request, a counter or a callback. It is reported exactly once for each
/// accepted operation, even one that ends at once, and never for one that was not accepted.
class Completion {
public:
    Completion() noexcept = default;
    // NOLINTBEGIN(google-explicit-constructor): `{.completion = request}`
    Completion(Request& request) noexcept : target_(&request) {}
    Completion(Counter& counter) noexcept : target_(&counter) {}
    template <std::invocable<const Status&> Function>
    Completion(Function callback) : target_(Callback(std::move(callback))) {}
    // NOLINTEND(google-explicit-constructor)

private:
    friend class detail::Notifier;
    std::variant<std::monostate, Request*, Counter*, Callback> target_;
};

}  // namespace weft
