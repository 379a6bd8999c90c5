#pragma once

#include <weft/completion.hpp>
#include <weft/status.hpp>

#include <atomic>
#include <coroutine>
#include <exception>
#include <memory>
#include <utility>

// `co_await request` gives the `Status` of its operation, in a coroutine of any type. If that has not ended, the
// coroutine is resumed where callbacks run and under their rules: from then on it may post, but must not wait. One
// that runs as a callback is also suspended now and then for a request that has ended, so that others get their turn.
// One coroutine at a time may await a request. No other header includes this one.
namespace weft {

namespace detail {

/// Whether a coroutine that runs as a callback has gone on for so long that other callbacks and handlers should run.
WEFT_API bool must_yield() noexcept;
WEFT_API void resume_in_next_turn(std::shared_ptr<RequestState> ended);

class RequestAwaiter : private Waiter {
public:
    explicit RequestAwaiter(const Request& request) noexcept : state_(request.state_) {}
    RequestAwaiter(const RequestAwaiter&) = delete;
    RequestAwaiter& operator=(const RequestAwaiter&) = delete;

    // A coroutine that is destroyed while it waits must not be resumed.
    ~RequestAwaiter() {
        Waiter* self = this;
        if (state_) state_->waiter.compare_exchange_strong(self, nullptr);
    }

    [[nodiscard]] bool await_ready() noexcept {
        if (state_ && !state_->ended) return false;
        yields_ = must_yield();
        return !yields_;
    }

    bool await_suspend(std::coroutine_handle<> coroutine) {
        coroutine_ = coroutine;
        if (yields_) {
            yield();
            return true;
        }
        const std::shared_ptr<RequestState> state = state_;  // a progress thread may resume us, and end `*this`
        if (Waiter* nobody = nullptr; !state->waiter.compare_exchange_strong(nobody, this)) {
            throw Error(Code::invalid_argument, "another coroutine already awaits this request");
        }
        return !state->ended || state->waiter.exchange(nullptr) == nullptr;
    }

    [[nodiscard]] Status await_resume() const noexcept { return state_ ? state_->status : Status(); }

private:
    void resume() override { coroutine_.resume(); }

    // It waits on a copy of the result, since the request may be reused meanwhile.
    void yield() {
        const Status status = await_resume();
        state_ = std::make_shared<RequestState>();
        state_->status = status;
        state_->waiter = this;
        resume_in_next_turn(state_);
    }

    std::shared_ptr<RequestState> state_;
    std::coroutine_handle<> coroutine_;
    bool yields_ = false;
};

}  // namespace detail

inline detail::RequestAwaiter operator co_await(const Request& request) noexcept {
    return detail::RequestAwaiter(request);
}

/// A coroutine type for programs that have none. It starts at once. Keep it until it is `done()`, since its locals are
/// often the buffers of operations: `worker.wait_until([&] { return task.done(); })`.
class [[nodiscard]] Task {
public:
    // NOLINTBEGIN(readability-identifier-naming, readability-convert-member-functions-to-static): the language's names
    struct promise_type {
        struct Finish : std::suspend_always {
            void await_suspend(std::coroutine_handle<promise_type> self) const noexcept { self.promise().done = true; }
        };

        Task get_return_object() noexcept { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
        std::suspend_never initial_suspend() noexcept { return {}; }
        Finish final_suspend() noexcept { return {}; }
        void return_void() noexcept {}
        void unhandled_exception() noexcept { error = std::current_exception(); }

        std::exception_ptr error;
        std::atomic<bool> done = false;
    };
    // NOLINTEND(readability-identifier-naming, readability-convert-member-functions-to-static)

    Task(Task&& other) noexcept : coroutine_(std::exchange(other.coroutine_, {})) {}
    Task& operator=(Task&& other) noexcept {
        std::swap(coroutine_, other.coroutine_);
        return *this;
    }
    ~Task() {
        if (coroutine_) coroutine_.destroy();
    }

    [[nodiscard]] bool done() const noexcept { return !coroutine_ || coroutine_.promise().done; }

    /// Throws the exception that ended the coroutine, if one has.
    void throw_if_failed() const {
        if (coroutine_ && done() && coroutine_.promise().error) std::rethrow_exception(coroutine_.promise().error);
    }

private:
    explicit Task(std::coroutine_handle<promise_type> coroutine) noexcept : coroutine_(coroutine) {}

    std::coroutine_handle<promise_type> coroutine_;
};

}  // namespace weft
