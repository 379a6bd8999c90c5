#include "engine/core/completion.hpp"

#include <utility>

namespace weft::detail {
namespace {

// Workers on several threads may share a counter, and none may count its error before the cause can be read.
void keep_first_failure(CounterState& counter, const Status& status) noexcept {
    if (!counter.has_failed.exchange(true)) {
        counter.first_failure = status;
        counter.has_cause = true;
        counter.has_cause.notify_all();
    }
    counter.has_cause.wait(false);
}

}  // namespace

Callbacks::Callbacks(BiasedLock& lock, Backlog& backlog, ErrorQueue& errors)
    : lock_(lock), backlog_(backlog), errors_(errors) {
    constexpr std::size_t usual = 64;
    entries_.reserve(usual);
}

void Callbacks::push(Callback callback, Status status) {
    due_.push_back(entries_.create(std::move(callback), std::move(status)));
    backlog_.charge_callback(footprint);
}

std::size_t Callbacks::run() {
    std::size_t count = 0;
    due_.drain([&](Entry& entry) {
        backlog_.refund_callback(footprint);
        backlog_.allow_overdrafts(1);
        try {
            const BiasedLock::Released released(lock_);
            entry.callback(entry.status);
        } catch (...) {
            errors_.report(std::current_exception());
        }
        entries_.destroy(entry);
        ++count;
    });
    return count;
}

Status Notifier::check(const Completion& completion) {
    if (const Request* const request = request_of(completion); request != nullptr && is_pending(*request)) {
        return failure(Code::invalid_argument, "the request still follows an operation that has not ended");
    }
    if (const Callback* callback = std::get_if<Callback>(&completion.target_); callback != nullptr && !*callback) {
        return failure(Code::invalid_argument, "the completion callback is empty");
    }
    return {};
}

void Notifier::complete_at_once(const Completion& completion, Callbacks& callbacks) {
    if (Request* const* request = std::get_if<Request*>(&completion.target_)) {
        if (!is_done(**request)) (*request)->state_.reset();
        return;
    }
    Notifier notifier;
    notifier.bind(completion, {});
    notifier.notify({}, callbacks);
}

void Notifier::bind(const Completion& completion, const OperationId& operation) {
    if (Request* const* request = std::get_if<Request*>(&completion.target_)) {
        // A request allocates only on its first use, unless a copy of it or a coroutine still has the last result.
        std::shared_ptr<RequestState>& state = (*request)->state_;
        if (state.use_count() != 1) state = std::make_shared<RequestState>();
        target_ = state;  // its atomic increment orders these writes after the reads of the state's last sharer
        state->ended.store(false, std::memory_order_relaxed);
        state->operation = operation;
    } else if (Counter* const* counter = std::get_if<Counter*>(&completion.target_)) {
        target_ = (*counter)->state_;
    } else if (const Callback* callback = std::get_if<Callback>(&completion.target_)) {
        target_ = *callback;
    }
}

void Notifier::resume_waiter(std::shared_ptr<RequestState> request, Callbacks& callbacks) {
    const auto resume = [state = std::move(request)](const Status& /*status*/) {
        if (Waiter* const waiter = state->waiter.exchange(nullptr)) waiter->resume();
    };
    callbacks.push(resume, {});
}

bool Notifier::notify(const Status& status, Callbacks& callbacks, std::uint64_t weight) {
    if (const auto* request = std::get_if<std::shared_ptr<RequestState>>(&target_)) {
        (*request)->status = status;
        (*request)->ended = true;
        if ((*request)->waiter != nullptr) resume_waiter(*request, callbacks);
    } else if (const auto* counter = std::get_if<std::shared_ptr<CounterState>>(&target_)) {
        if (status.failed()) keep_first_failure(**counter, status);
        (status.failed() ? (*counter)->errors : (*counter)->successes).fetch_add(weight, std::memory_order_release);
    } else if (Callback* callback = std::get_if<Callback>(&target_)) {
        callbacks.push(std::move(*callback), status);
    } else {
        return false;
    }
    target_ = {};
    return true;
}

}  // namespace weft::detail
