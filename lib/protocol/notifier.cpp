#include "protocol/notifier.hpp"

#include <utility>

namespace weft::detail {
namespace {

Callback resume_waiter(std::shared_ptr<RequestState> request) {
    return [request = std::move(request)](const Status& /*status*/) {
        if (Waiter* const waiter = request->waiter.exchange(nullptr)) waiter->resume();
    };
}

}  // namespace

Callbacks::Callbacks(Context& context) : context_(context) {
    constexpr std::size_t usual = 64;
    entries_.reserve(usual);
}

void Callbacks::push(Callback callback, Status status) {
    due_.push_back(entries_.create(std::move(callback), std::move(status)));
    context_.backlog.take(footprint);
}

void Callbacks::end_in_turn(Notifier notifier, Status status) {
    push([this, notifier = std::move(notifier)](const Status& outcome) mutable { notifier.end(outcome, *this); },
         std::move(status));
}

std::size_t Callbacks::run() {
    std::size_t count = 0;
    due_.drain([&](Entry& entry) {
        context_.backlog.give_back(footprint);
        try {
            entry.callback(entry.status);
        } catch (...) {
            context_.faults.report(std::current_exception());
        }
        entries_.destroy(entry);
        ++count;
    });
    return count;
}

Status Notifier::check(const Completion& completion) {
    if (Request* const* request = std::get_if<Request*>(&completion.target_);
        request != nullptr && (*request)->status().pending()) {
        return failure(Code::invalid_argument, "the request still follows an operation that has not ended");
    }
    if (const Callback* callback = std::get_if<Callback>(&completion.target_); callback != nullptr && !*callback) {
        return failure(Code::invalid_argument, "the completion callback is empty");
    }
    return {};
}

void Notifier::end_at_once(const Completion& completion, Callbacks& callbacks) {
    if (Request* const* request = std::get_if<Request*>(&completion.target_)) {
        (*request)->state_.reset();
    } else {
        Notifier(completion).end({}, callbacks);
    }
}

Notifier::Notifier(const Completion& completion) {
    if (Request* const* request = std::get_if<Request*>(&completion.target_)) {
        target_ = (*request)->state_ = std::make_shared<RequestState>();
    } else if (Counter* const* counter = std::get_if<Counter*>(&completion.target_)) {
        target_ = (*counter)->state_;
    } else if (const Callback* callback = std::get_if<Callback>(&completion.target_)) {
        target_ = *callback;
    }
}

bool Notifier::end(const Status& status, Callbacks& callbacks) {
    if (const auto* request = std::get_if<std::shared_ptr<RequestState>>(&target_)) {
        (*request)->status = status;
        (*request)->ended = true;
        if ((*request)->waiter != nullptr) callbacks.push(resume_waiter(*request), {});
    } else if (const auto* counter = std::get_if<std::shared_ptr<CounterState>>(&target_)) {
        (status.failed() ? (*counter)->errors : (*counter)->successes).fetch_add(1, std::memory_order_release);
    } else if (Callback* callback = std::get_if<Callback>(&target_)) {
        callbacks.push(std::move(*callback), status);
    } else {
        return false;
    }
    target_ = {};
    return true;
}

}  // namespace weft::detail
