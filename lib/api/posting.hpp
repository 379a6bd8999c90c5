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

/// The context of an operation that the calling thread posts now.
inline Post make_post(const Completion& completion, Timeout timeout) noexcept {
    return {completion, CallbackScope::origin(), deadline_after(timeout).time_since_epoch()};
}

/// A request for a call that waits. The worker keeps these between calls, since a request allocates on its first use.
class SpareRequest {
public:
    explicit SpareRequest(WorkerCore& core) : request(core.take_spare_request()), core_(core) {}
    ~SpareRequest() { core_.keep_spare_request(std::move(request)); }
    SpareRequest(const SpareRequest&) = delete;
    SpareRequest& operator=(const SpareRequest&) = delete;

    Request request;

private:
    WorkerCore& core_;
};

/// Repeats `try_post(origin)` until it is accepted, and throws if it fails.
template <class TryPost>
void post_blocking(WorkerCore& core, Peer peer, Instant deadline, TryPost try_post) {
    const Origin origin = CallbackScope::origin();
    Status status;
    const auto answered = [&] { return !(status = try_post(origin)).retry(); };
    if (!answered()) [[unlikely]] {
        if (origin != Origin::program) {
            if (!core.overdraw(answered)) refuse_in_handler(peer);
        } else if (!wait_on_worker(core, answered, WaitKind::mid_burst, Awaited::room, deadline)) {
            fail(Code::timed_out, "an operation for ", name_of(peer),
                 " timed out before it was accepted, and had no effect");
        }
    }
    status.throw_if_failed();
}

/// Waits for an operation that holds the caller's memory. No other error may interrupt the wait, because the caller
/// could then free that memory while it is in use.
inline void wait_for_end(WorkerCore& core, const Request& request, Awaited awaited) {
    const auto ended = [&] { return !Notifier::is_pending(request); };
    if (ended()) {
        core.push();  // as the wait would have, since the caller may now compute for a long time
    } else {
        wait_on_worker(core, ended, WaitKind::uninterruptible, awaited);
    }
    if (!Notifier::is_done(request)) request.status().throw_if_failed();
}

/// Calls `post(completion)`. If the caller gave no completion, it posts with a request of its own and waits for that.
template <class PostWith>
void post_or_finish(WorkerCore& core, std::string_view call, Awaited awaited, const Completion& completion,
                    PostWith post) {
    if (Notifier::wanted(completion)) {
        post(completion);
        return;
    }
    CallbackScope::forbid(call);
    SpareRequest spare(core);
    const std::uint32_t turns = core.turns();
    post(spare.request);
    wait_for_end(core, spare.request, awaited);
    core.end_blocking_call(turns);
}

}  // namespace weft::detail
