#pragma once

#include "progress/callback_scope.hpp"
#include "progress/waiting.hpp"
#include "progress/worker_core.hpp"

#include <string_view>

// Builds the blocking public calls from the engine's non-blocking ones, which may answer `retry`.
namespace weft::detail {

template <std::predicate Predicate>
bool wait_on_worker(WorkerCore& core, Predicate predicate, WaitKind kind, Awaited awaited,
                    Instant deadline = Instant::max()) {
    Worker* const worker = &core.worker();
    return wait_for({&worker, 1}, predicate, deadline, kind, awaited);
}

[[noreturn]] inline void refuse_in_handler(Peer peer) {
    fail(Code::backlog_full, "a handler's message to ", name_of(peer),
         " was not sent: the backlog is full. Use the try_ call and keep surplus work in a queue of your own, or raise "
         "WEFT_BACKLOG (WEFT_TAG_BUDGET for a tagged message).");
}

/// Repeats `post(engine, origin)` until it is accepted, and throws if it fails.
template <class Post>
void post_blocking(WorkerCore& core, Peer peer, Instant deadline, Post post) {
    const Origin origin = CallbackScope::origin();
    Status status;
    const auto answered = [&] {
        return !(status = core.post_with_deadline(deadline, [&](Engine& engine) {
                    return post(engine, origin);
                })).retry();
    };
    if (!answered()) [[unlikely]] {
        if (origin != Origin::outside) refuse_in_handler(peer);
        if (!wait_on_worker(core, answered, WaitKind::mid_burst, Awaited::room, deadline)) {
            fail(Code::timed_out, "an operation for ", name_of(peer),
                 " timed out before it was accepted, and had no effect");
        }
    }
    status.throw_if_failed();
}

/// Waits for an operation that holds the caller's memory. No other error may interrupt the wait, because the caller
/// could then free that memory while it is in use.
inline void finish(WorkerCore& core, const Request& request, Awaited awaited) {
    const auto ended = [&] { return !request.status().pending(); };
    if (!ended()) wait_on_worker(core, ended, WaitKind::uninterruptible, awaited);
    request.status().throw_if_failed();
}

/// Calls `post(completion)`. If the caller gave no completion, it posts with a request of its own and waits for that.
template <class Post>
void post_or_finish(WorkerCore& core, std::string_view call, Awaited awaited, const Completion& completion, Post post) {
    if (Notifier::wanted(completion)) {
        post(completion);
        return;
    }
    CallbackScope::forbid(call);
    Request request;
    post(request);
    finish(core, request, awaited);
}

}  // namespace weft::detail
