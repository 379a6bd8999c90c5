#include <weft/coroutine.hpp>

#include "progress/callback_scope.hpp"
#include "progress/worker_core.hpp"

namespace weft::detail {

bool must_yield() noexcept {
    constexpr unsigned most_ready_awaits = 32;
    const CallbackScope* const scope = CallbackScope::innermost;
    return scope != nullptr && ++scope->ready_awaits % most_ready_awaits == 0 && !scope->worker.is_shut_down();
}

void resume_in_next_turn(std::shared_ptr<RequestState> ended) {
    CallbackScope::innermost->worker.use(
        [&](Engine& engine) { Notifier::resume_waiter(std::move(ended), engine.callbacks()); });
}

}  // namespace weft::detail
