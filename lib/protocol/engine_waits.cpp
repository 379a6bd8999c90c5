// What an engine does about operations that take too long: it gives them up, or says why.

#include "protocol/engine.hpp"

namespace weft::detail {

std::size_t Engine::expire() {
    std::size_t count = 0;
    for (; const std::optional<OperationId> operation = context_.deadlines.take_due(context_.now); ++count) {
        give_up(*operation, Code::timed_out);
    }
    return count;
}

bool Engine::cancel(const Request& request) {
    if (!request.status().pending()) return false;
    const OperationId operation = Notifier::operation_of(request);
    if (operation.worker != nullptr && operation.worker != &context_) {
        fail(Code::invalid_argument, "the request follows an operation of another worker");
    }
    return give_up(operation, Code::cancelled);
}

// NOLINTNEXTLINE(misc-no-recursion): once, for the send within a timed one
bool Engine::give_up(const OperationId& operation, Code why) {
    const std::uint64_t id = operation.id;
    switch (static_cast<OperationKind>(operation.kind)) {
        case OperationKind::none: return false;
        case OperationKind::large_send: return large_sends_.give_up(id, why);
        case OperationKind::call: return calls_.give_up(id, why);
        case OperationKind::tag_send: return tag_sends_.give_up(id, why);
        case OperationKind::tag_receive: return tag_receives_.give_up(id, why);
        case OperationKind::errand: return errands_.give_up(id, why);
        case OperationKind::collective: return collectives_.give_up(id, why);
        case OperationKind::timed_send: break;
    }
    const Request* const send = timed_sends_.send_of(id);
    if (send == nullptr || (send->status().pending() && !give_up(Notifier::operation_of(*send), why))) return false;
    return timed_sends_.give_up(id, why);
}

Reasons Engine::explain() {
    Reasons reasons(context_.now);
    collectives_.explain(reasons);
    if (context_.backlog.congested())
        reasons.note("the backlog is over half full, so sends from outside handlers wait");
    context_.peers.for_each_used([&](const PeerState& peer) { explain_peer(peer, reasons); });
    calls_.explain(reasons);
    offers_.explain(reasons);
    errands_.explain(reasons);
    regions_.explain(reasons);
    tag_receives_.explain(reasons);
    return reasons;
}

}  // namespace weft::detail
