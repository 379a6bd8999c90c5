#pragma once

#include "base/biased_lock.hpp"
#include "base/list.hpp"
#include "base/pool.hpp"
#include "base/text.hpp"
#include "engine/core/backlog.hpp"
#include "engine/core/error_queue.hpp"

#include <weft/completion.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <variant>

namespace weft::detail {

/// The callbacks of operations that have ended. They wait here for a turn that may run the program's code.
class Callbacks {
public:
    /// What each waiting callback is charged to the backlog.
    static constexpr std::size_t footprint = 128;

    Callbacks(BiasedLock& lock, Backlog& backlog, ErrorQueue& errors);

    /// The callback runs without the engine's lock, and takes that if it uses the engine.
    void push(Callback callback, Status status);
    [[nodiscard]] BiasedLock& lock() const noexcept { return lock_; }

    /// Runs the callbacks that wait now. Any that those add wait for the next turn.
    std::size_t run();

    [[nodiscard]] bool empty() const noexcept { return due_.empty(); }

private:
    struct Entry {
        Entry(Callback function, Status outcome) : callback(std::move(function)), status(std::move(outcome)) {}
        Callback callback;
        Status status;
        std::uint64_t id = 0;
        Entry* next = nullptr;
    };

    BiasedLock& lock_;
    Backlog& backlog_;
    ErrorQueue& errors_;
    Pool<Entry> entries_;
    List<Entry> due_;
};

/// An operation's reference to its `Completion`. It stays valid if the program moves or drops its request or counter.
class Notifier {
public:
    /// Whether the program has given a completion at all.
    [[nodiscard]] static bool wanted(const Completion& completion) noexcept { return completion.target_.index() != 0; }

    /// What the completion will be charged to the backlog once its operation has ended.
    [[nodiscard]] static std::size_t footprint(const Completion& completion) noexcept {
        return std::holds_alternative<Callback>(completion.target_) ? Callbacks::footprint : 0;
    }

    /// Done if an operation may be posted with this completion.
    static Status check(const Completion& completion);

    /// The failure of an operation that needs a completion and has none.
    static Status missing(std::string_view operation) {
        return failure(Code::invalid_argument, operation,
                       " needs a completion here, since the call cannot wait for it");
    }

    /// Null unless the completion is a request.
    [[nodiscard]] static const Request* request_of(const Completion& completion) noexcept {
        Request* const* const request = std::get_if<Request*>(&completion.target_);
        return request != nullptr ? *request : nullptr;
    }
    [[nodiscard, gnu::always_inline]] static bool is_pending(const Request& request) noexcept {
        return request.state_ && !request.state_->ended.load(std::memory_order_acquire);
    }
    [[nodiscard, gnu::always_inline]] static bool is_done(const Request& request) noexcept {
        return !request.state_ ||
               (request.state_->ended.load(std::memory_order_acquire) && request.state_->status.done());
    }
    /// Whether an operation that ends at once would have nothing to tell: there is no completion, or it is a request
    /// that says `done` already.
    [[nodiscard, gnu::always_inline]] static bool needs_no_telling(const Completion& completion) noexcept {
        const Request* const request = request_of(completion);
        return request != nullptr ? is_done(*request) : !wanted(completion);
    }
    /// The request must be pending.
    [[nodiscard]] static OperationId operation_of(const Request& request) noexcept { return request.state_->operation; }

    /// For an operation that has succeeded within the call that posted it.
    static void complete_at_once(const Completion& completion, Callbacks& callbacks);

    /// Makes the completion follow an operation that has been accepted.
    void bind(const Completion& completion, const OperationId& operation);

    /// The fast paths, for a request that has succeeded before and shares its state with nobody.
    [[nodiscard, gnu::always_inline]] static bool is_reusable(const Request& request) noexcept {
        return request.state_.use_count() == 1 && is_done(request);
    }
    [[gnu::always_inline]] void bind_reusable(const Request& request, const OperationId& operation) {
        RequestState& state = *target_.emplace<std::shared_ptr<RequestState>>(request.state_);
        state.ended.store(false, std::memory_order_relaxed);
        state.operation = operation;
    }
    [[gnu::always_inline]] void notify_reusable(Callbacks& callbacks) {
        const auto& request = *std::get_if<std::shared_ptr<RequestState>>(&target_);
        request->ended = true;
        if (request->waiter != nullptr) [[unlikely]] {
            resume_waiter(request, callbacks);
        }
    }

    [[nodiscard]] static bool is_counter(const Completion& completion) noexcept {
        return std::holds_alternative<Counter*>(completion.target_);
    }
    /// Whether the completion is the counter that this is bound to.
    [[nodiscard]] bool counts_on(const Completion& completion) const noexcept {
        Counter* const* const counter = std::get_if<Counter*>(&completion.target_);
        const auto* const bound = std::get_if<std::shared_ptr<CounterState>>(&target_);
        return counter != nullptr && bound != nullptr && (*counter)->state_ == *bound;
    }

    /// Tells the completion, once. False if there is none, or it has been told.
    bool notify(const Status& status, Callbacks& callbacks, std::uint64_t weight = 1);

    static void resume_waiter(std::shared_ptr<RequestState> request, Callbacks& callbacks);

private:
    std::variant<std::monostate, std::shared_ptr<RequestState>, std::shared_ptr<CounterState>, Callback> target_;
};

}  // namespace weft::detail
