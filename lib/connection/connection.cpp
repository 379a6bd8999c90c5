#include "connection/connection.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail {
namespace {

class Disconnect final : public Op {
public:
    [[nodiscard]] bool can_abort(Code /*why*/) const noexcept override { return false; }
};

}  // namespace

Connection::Connection(ConnectionContext& context, Peer id, std::unique_ptr<ControlSocket> control,
                       std::unique_ptr<PeerSlot> slot)
    : ConnectionStage(context, id),
      control_(std::move(control)),
      slot_(std::move(slot)),
      peer_(*slot_->peer),
      address_(control_->remote().text()) {
    context.shared.log.info(name_of(id), " has joined, at ", address_);
    const auto joined = [&context, id, address = address_](const Status& /*status*/) {
        const std::scoped_lock lock(context.engine.lock());
        try {
            const BiasedLock::Released released(context.engine.lock());
            if (const auto callback = context.on_join) (*callback)({id, address});
        } catch (...) {
            context.engine.errors().report(std::current_exception());
        }
        context.engine.dynamic_peers().announce(id);
    };
    context.engine.callbacks().push(joined, {});
}

ConnectionStage::Next Connection::advance(Instant now) {
    if (control_) {
        Status lost;
        try {
            listen();
        } catch (const Error& error) {
            lost = failure(Code::peer_failed, name_of(id()), " at ", address_, " has failed: ", error.what());
        }
        if (leaving_ && !lost.failed() && !peer_.failed()) compare_frame_counts();

        if (shutdown_sent_ && shutdown_received_) {
            end({});
        } else if (lost.failed() || peer_.failed()) {
            end(lost.failed() ? lost : peer_.failure);
        } else if (now >= deadline_) {
            end(failure(Code::timed_out, name_of(id()), " at ", address_, " did not leave in time, and was cut off"));
        } else {
            return {leaving_ ? Recheck::soon : Recheck::never};
        }
    }
    // The engine fails the peer's operations in its next turn. Their callbacks must run before `on_leave` does.
    if (Inbox::has_input(peer_) || !peer_.connection.is_cleaned_up) return {Recheck::soon};
    report_leave();
    return {};
}

void Connection::listen() {
    constexpr int most_at_once = 16;
    for (int count = 0; count < most_at_once; ++count) {
        const std::optional<ControlMessage> message = control_->receive();
        if (!message) return;
        switch (message->kind) {
            case wire::ControlMessageKind::leaving: begin_leaving(Openness::to_replies); break;
            case wire::ControlMessageKind::frame_counts:
                theirs_ = message->as<wire::FrameCounts>(wire::ControlMessageKind::frame_counts);
                break;
            case wire::ControlMessageKind::shutdown: shutdown_received_ = true; break;
            default: message->refuse();
        }
    }
}

bool Connection::leave(Instant deadline, const Completion& completion) {
    if (Notifier::wanted(completion)) {
        waiting_.push_back(context().engine.ops().start<Disconnect>({.completion = &completion}).id);
    }
    if (outcome_.failed()) fail_waiting();
    deadline_ = std::min(deadline_, deadline);
    if (control_ && !leaving_) {
        control_->send(wire::ControlMessageKind::leaving);
        begin_leaving(Openness::to_handlers);
    }
    return true;
}

void Connection::explain(Explanation& explanation) const {
    if (control_ && leaving_) explanation.wait_on(peer_, "leaving: no shutdown handshake from ", name_of(id()));
}

void Connection::begin_leaving(Openness openness) {
    if (!std::exchange(leaving_, true)) context().engine.dynamic_peers().restrict(peer_, openness);
}

void Connection::compare_frame_counts() {
    DynamicPeers& dynamic_peers = context().engine.dynamic_peers();
    if (!peer_.connection.is_announced || !dynamic_peers.is_drained(peer_)) return;
    const wire::FrameCounts frame_counts{peer_.out.sent, peer_.in.received};
    if (std::exchange(ours_, frame_counts) != frame_counts)
        control_->send(wire::ControlMessageKind::frame_counts, wire::bytes_of(frame_counts));
    if (shutdown_sent_ || theirs_ != wire::FrameCounts{frame_counts.handled, frame_counts.sent}) return;
    dynamic_peers.restrict(peer_, Openness::shut);
    peer_.connection.has_everything = true;
    control_->send(wire::ControlMessageKind::shutdown);
    shutdown_sent_ = true;
}

void Connection::end(const Status& outcome) {
    outcome_ = outcome;
    control_.reset();
    const Status gone = outcome.code() == Code::peer_failed
                            ? outcome
                            : failure(Code::peer_failed, name_of(id()), outcome.done() ? " has left" : " was cut off");
    context().engine.peers().end(peer_, gone);
    if (outcome.failed()) fail_waiting();
}

// Fails the pending disconnects at once, without waiting for rendezvous data that is still being read from the peer.
void Connection::fail_waiting() {
    outcome_is_known_ = outcome_is_known_ || !waiting_.empty();
    Ops& ops = context().engine.ops();
    for (const OpId id : std::exchange(waiting_, {})) ops.finish(*ops.find<Disconnect>(id), outcome_);
}

void Connection::report_leave() {
    ConnectionContext& owner = context();
    owner.shared.log.info(outcome_.done() ? name_of(id()) + " has left" : std::string(outcome_.message()));
    const auto left = [&owner, id = id(), known = outcome_is_known_](const Status& outcome) {
        if (const auto callback = owner.on_leave) {
            (*callback)(id, outcome);
        } else if (!known) {
            outcome.throw_if_failed();
        }
    };
    owner.engine.callbacks().push(left, outcome_);
    for (const OpId id : waiting_) owner.engine.ops().finish_after_callbacks(id, outcome_);
}

void Connection::abort(const Status& status) {
    if (control_) {
        outcome_is_known_ = true;
        end(status);
    }
    report_leave();
}

}  // namespace weft::detail
