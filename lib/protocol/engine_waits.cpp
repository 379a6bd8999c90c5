// What an engine does about operations that take too long: it gives them up, or says why.

#include "protocol/engine.hpp"

namespace weft::detail {
namespace {

/// What the state of its lanes and credit says of a peer.
void explain_peer(const PeerState& peer, Reasons& reasons) {
    const std::string name = name_of(peer.id);
    if (peer.failed()) {
        if (!Mover::is_idle(peer))
            reasons.note("the provider still holds a transfer with ", name, ", which has failed");
        return;
    }

    const auto& box = peer.outbox;
    if (box.waiting_for_credit && !box.backlog.empty()) {
        reasons.wait_on(peer, count_of(box.backlog_frames, "frame"), " waiting for credit from ", name);
    } else if (!box.backlog.empty() || !peer.control.records.empty() || peer.link.awaited != 0) {
        reasons.wait_on(peer, "frames are waiting for the provider to take them to ", name);
    }
    if (peer.send_credit.throttled()) reasons.wait_on(peer, "new sends are held back by the full backlog of ", name);
    if (peer.send_credit.frames_received() < box.flush_target) {
        reasons.wait_on(peer, "flush: ", count_of(box.flush_target - peer.send_credit.frames_received(), "frame"),
                        " not confirmed by ", name);
    }
    if (peer.tag_sends.held_up || !peer.tag_sends.waiting.empty())
        reasons.wait_on(peer, "the tagged budget is full for sends to ", name);
    if (peer.tag_receives.shortfall() != 0)
        reasons.note("the tagged budget is full here, and ", name, " waits for room in it");
    if (!Mover::is_idle(peer)) reasons.wait_on(peer, "large data is on its way to or from ", name);
    if (!peer.inbox.held.empty()) reasons.note("messages from ", name, " have come and wait for their handlers");
    if (peer.farewell.awaited) reasons.wait_on(peer, "close: no goodbye from ", name);
}

}  // namespace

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
        case OperationKind::none:
        case OperationKind::dial: return false;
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
