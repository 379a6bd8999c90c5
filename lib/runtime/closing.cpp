#include "base/quantity.hpp"
#include "runtime/callback_scope.hpp"
#include "runtime/runtime_core.hpp"
#include "runtime/waiting.hpp"

#include <algorithm>

namespace weft::detail {

void RuntimeCore::close() {
    CallbackScope::forbid("close()");
    if (workers_.front()->is_shut_down()) return;
    const Status status = quiesce_and_part();
    for (const auto& core : workers_) core->shut_down(true);
    status.throw_if_failed();
    for (const auto& core : workers_) core->report_unmatched();
}

Status RuntimeCore::quiesce_and_part() {
    const Clock::time_point deadline = deadline_after(*settings_.close_timeout);
    std::vector<Worker*> workers;
    workers.reserve(workers_.size());
    for (const auto& core : workers_) workers.push_back(&core->worker());

    const auto late = [&](std::string_view what) {
        return failure(Code::timed_out, "closing gave up after ", format_duration(*settings_.close_timeout), ": ", what,
                       ". If a rank only needs longer, call barrier() before close(), or raise WEFT_CLOSE_TIMEOUT.");
    };

    std::vector<std::shared_ptr<WorkerCore::Resumable>> calls;
    try {
        for (const auto& core : workers_) {
            core->use([](Engine& engine) { engine.refuse_outside_sends(); });
            calls.push_back(core->begin_or_resume(0, {Purpose::close}));
        }
    } catch (const Error& error) {
        return {error.code(), error.what()};
    }
    const auto quiesced = [&] {
        return std::none_of(calls.begin(), calls.end(),
                            [](const auto& call) { return call->request.status().pending(); });
    };
    if (!wait_for(workers, quiesced, deadline, WaitKind::open)) {
        std::string cause = "some rank has not called close(), or messages are still on their way";
        for (const auto& core : workers_) {
            core->use([&](Engine& engine) {
                if (const Status held = engine.tag_receives().unmatched(); held.failed())
                    cause += concat("; ", held.message());
                engine.tag_receives().give_up();
                engine.push();
            });
        }
        return late(cause);
    }
    for (const auto& core : workers_) core->stop_thread();
    for (const auto& call : calls) {
        if (Status status = call->request.status(); status.failed()) return status;
    }

    for (const auto& core : workers_) core->engine().say_goodbye();
    const auto parted = [&] {
        return std::all_of(workers_.begin(), workers_.end(),
                           [](const auto& core) { return core->engine().goodbyes_done(); });
    };
    if (!wait_for(workers, parted, deadline, WaitKind::inside)) {
        return late("every message was handled, but some rank has not said goodbye");
    }
    return {};
}

}  // namespace weft::detail
