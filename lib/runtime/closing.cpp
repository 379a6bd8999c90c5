#include "base/quantity.hpp"
#include "runtime/callback_scope.hpp"
#include "runtime/runtime_core.hpp"
#include "runtime/waiting.hpp"

namespace weft::detail {

void RuntimeCore::close() {
    CallbackScope::forbid("close()");
    if (workers_.front()->is_shut_down()) return;
    const Status status = quiesce_and_part();
    for (const auto& core : workers_) core->shut_down(true);
    status.throw_if_failed();
}

Status RuntimeCore::quiesce_and_part() {
    const Clock::time_point deadline = deadline_after(*settings_.close_timeout);
    std::vector<Worker*> workers;
    workers.reserve(workers_.size());
    for (const auto& core : workers_) workers.push_back(&core->worker());

    // Calls `step` on every worker, and says whether it held for all.
    const auto on_all = [&](auto step) {
        bool all = true;
        for (const auto& core : workers_) {
            const auto lock = core->guard();
            all = step(*core) && all;
        }
        return all;
    };
    const auto late = [&](std::string_view what) {
        return failure(Code::timed_out, "closing gave up after ", format_duration(*settings_.close_timeout), ": ", what,
                       ". If a rank only needs longer, call barrier() before close(), or raise WEFT_CLOSE_TIMEOUT.");
    };

    const auto quiesced = [](WorkerCore& core) {
        core.engine().refuse_outside_sends();
        return core.step_collective(Purpose::close, {});
    };
    if (!wait_for(workers, [&] { return on_all(quiesced); }, deadline, WaitKind::open)) {
        return late("some rank has not called close(), or messages are still on their way");
    }
    for (const auto& core : workers_) {
        core->stop_thread();
        if (Status status = core->engine().collective().take_outcome(); status.failed()) return status;
    }

    for (const auto& core : workers_) core->engine().say_goodbye();
    const auto parted = [](WorkerCore& core) { return core.engine().goodbyes_done(); };
    if (!wait_for(workers, [&] { return on_all(parted); }, deadline, WaitKind::inside)) {
        return late("every message was handled, but some rank has not said goodbye");
    }
    return {};
}

}  // namespace weft::detail
