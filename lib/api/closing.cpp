#include "api/runtime_core.hpp"
#include "base/quantity.hpp"
#include "progress/callback_scope.hpp"
#include "progress/waiting.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

bool shutdown_is_done(Workers workers) {
    return std::all_of(workers.begin(), workers.end(), [](const Worker* worker) {
        const auto lock = WorkerCore::of(*worker).guard();
        return WorkerCore::of(*worker).engine().shutdown_handshake_is_done();
    });
}

/// The first few things that the workers are waiting for, in parentheses, to append to an error.
std::string first_reasons(Workers workers) {
    constexpr std::size_t most = 3;
    std::vector<std::string> reasons;
    for (const Worker* const worker : workers) {
        const auto lock = WorkerCore::of(*worker).guard();
        for (std::string& line : WorkerCore::of(*worker).timers().explain().lines()) {
            if (reasons.size() < most) reasons.push_back(std::move(line));
        }
    }
    return reasons.empty() ? "" : " (" + join(reasons, "; ") + ")";
}

bool has_lost_a_rank(Workers workers) {
    return std::ranges::any_of(workers, [](const Worker* worker) {
        const auto lock = WorkerCore::of(*worker).guard();
        return WorkerCore::of(*worker).engine().modules().coll.job_is_broken();
    });
}

/// A job that has lost a rank cannot quiesce, so this flushes instead: messages to the other ranks still arrive.
void flush_to_survivors(Workers workers, Clock::time_point deadline) {
    std::vector<Request> flushes(workers.size());
    bool is_first = true;
    const auto flushed = [&] {
        bool all = true;
        for (std::size_t index = 0; index < workers.size(); ++index) {
            // A flush that reports a loss has not waited for the rest, so it is posted again.
            if (is_first || flushes[index].status().code() == Code::peer_failed) {
                WorkerCore::of(*workers[index]).use([&](Engine& engine) {
                    static_cast<void>(engine.flush({flushes[index], Origin::internal}));
                });
            }
            all = all && !flushes[index].status().pending();
        }
        is_first = false;
        return all;
    };
    wait_for(workers, flushed, deadline, WaitKind::uninterruptible, Awaited::closing);
}

/// Rejects the unexpected messages that no receive has matched, because their senders may be blocked in a rendezvous.
/// Returns a description of them to append to the error.
std::string reject_unexpected(Workers workers) {
    std::string words;
    for (const Worker* const worker : workers) {
        WorkerCore::of(*worker).use([&](Engine& engine) {
            if (const Status unexpected = engine.modules().tag.receives.never_received(); unexpected.failed())
                words += concat("; ", unexpected.message());
            engine.modules().tag.receives.drop_all();
        });
    }
    constexpr std::chrono::seconds grace{1};
    if (!words.empty())
        wait_for(
            workers, [&] { return shutdown_is_done(workers); }, deadline_after(grace), WaitKind::mid_burst,
            Awaited::closing);
    return words;
}

}  // namespace

RuntimeCore::~RuntimeCore() {
    if (instrumentation_) instrumentation_->end(public_workers());
}

std::vector<Worker*> RuntimeCore::public_workers() const {
    std::vector<Worker*> workers;
    workers.reserve(workers_.size());
    for (const auto& core : workers_) workers.push_back(&core->worker());
    return workers;
}

void RuntimeCore::close() {
    CallbackScope::forbid("close()");
    if (workers_.front()->is_shut_down()) return;
    const std::vector<Worker*> workers = public_workers();

    Status of_connections;
    Status of_job;
    try {
        of_connections = disconnect(workers);
        of_job = quiesce_and_shut_down(workers);
    } catch (const Error& error) {
        // After any other error the program may call close() again to resume. After a rank's failure it cannot.
        if (error.code() != Code::peer_failed || !has_lost_a_rank(workers)) throw;
        of_job = {error.code(), error.what()};
    }
    if (of_job.code() == Code::peer_failed) flush_to_survivors(workers, deadline_after(*settings_.close_timeout));
    for (const auto& core : workers_) core->shut_down(true);
    if (monitor_ports_) monitor_ports_->stop_listening();
    if (instrumentation_) instrumentation_->end(workers);
    of_job.throw_if_failed();
    of_connections.throw_if_failed();
    for (const auto& core : workers_) core->report_unmatched();
}

Status RuntimeCore::disconnect(Workers workers) {
    for (const auto& core : workers_) {
        core->use([&](Engine& engine) {
            engine.begin_closing();
            core->connection_manager().close();
        });
        core->sleepers().wake();
    }
    const auto all_have_left = [&] {
        return std::all_of(workers_.begin(), workers_.end(), [](const auto& core) {
            const auto lock = core->guard();
            return core->connection_manager().empty();
        });
    };
    // Use half the timeout in a job of several ranks: the others are already waiting in close(), and must not time out
    // because of a slow client of this rank.
    const Timeout timeout = *settings_.close_timeout / (job_.size > 1 ? 2 : 1);
    if (all_have_left() ||
        wait_for(workers, all_have_left, deadline_after(timeout), WaitKind::interruptible, Awaited::closing))
        return {};

    const std::string late = concat("closing gave up after ", format_duration(timeout));
    std::vector<Peer> stayed;
    for (const auto& core : workers_) {
        const auto aborted = core->use(
            [&](Engine& /*engine*/) { return core->connection_manager().abort_all({Code::timed_out, late}); });
        stayed.insert(stayed.end(), aborted.begin(), aborted.end());
    }
    if (stayed.empty()) return {};
    return failure(Code::timed_out, late, ": ", name_of(stayed[0]),
                   stayed.size() > 1 ? concat(" and ", stayed.size() - 1, " more") : "",
                   " did not leave. The other end must be making progress.");
}

Status RuntimeCore::quiesce_and_shut_down(Workers workers) {
    const Clock::time_point deadline = deadline_after(*settings_.close_timeout);
    const auto late = [&](std::string_view what) {
        return failure(Code::timed_out, "closing gave up after ", format_duration(*settings_.close_timeout), ": ", what,
                       ". If a rank only needs longer, call barrier() before close(), or raise WEFT_CLOSE_TIMEOUT.");
    };

    std::vector<std::shared_ptr<WorkerCore::Resumable>> calls;
    try {
        const CollectiveArgs last{.kind = CollectiveKind::close,
                                  .more_follow = instrumentation_ && instrumentation_->aligns()};
        for (const auto& core : workers_) calls.push_back(core->begin_or_resume(0, last));
    } catch (const Error& error) {
        return {error.code(), error.what()};
    }
    const auto quiesced = [&] {
        return std::none_of(calls.begin(), calls.end(),
                            [](const auto& call) { return call->request.status().pending(); });
    };
    if (!wait_for(workers, quiesced, deadline, WaitKind::interruptible, Awaited::closing)) {
        const std::string reasons = first_reasons(workers);
        return late("some rank has not called close(), or messages are still on their way" + reasons +
                    reject_unexpected(workers));
    }
    for (const auto& core : workers_) core->stop_thread();
    for (const auto& call : calls) {
        if (Status status = call->request.status(); status.failed()) return status;
    }

    try {
        if (instrumentation_) instrumentation_->align_again(workers);
    } catch (const Error& error) {
        return {error.code(), error.what()};
    }

    for (const auto& core : workers_) core->engine().begin_shutdown_handshake();
    if (!wait_for(
            workers, [&] { return shutdown_is_done(workers); }, deadline, WaitKind::mid_burst, Awaited::closing)) {
        return late("every message was handled, but some rank has not finished the shutdown handshake" +
                    first_reasons(workers));
    }
    return {};
}

}  // namespace weft::detail
