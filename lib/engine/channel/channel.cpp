#include "engine/channel/channel.hpp"

#include "engine/channel/records.hpp"

namespace weft::detail {
namespace {

void explain_lanes(const PeerState& peer, Explanation& explanation) {
    const std::string name = name_of(peer.id);
    const auto& box = peer.outbox;
    if (box.waiting_for_credit && !box.backlog.empty()) {
        explanation.wait_on(peer, count_of(box.backlog_frames, "frame"), " waiting for credit from ", name);
    } else if (!box.backlog.empty() || !peer.control.records.empty() || peer.link.awaited != 0) {
        explanation.wait_on(peer, "frames are waiting for the provider to take them to ", name);
    }
    if (peer.out.is_throttled()) explanation.wait_on(peer, "new sends are held back by the full backlog of ", name);
    if (peer.out.acknowledged < box.flush_target) {
        explanation.wait_on(peer, "flush: ", count_of(box.flush_target - peer.out.acknowledged, "frame"),
                            " not acknowledged by ", name);
    }
    if (!peer.inbox.held.empty()) explanation.note("messages from ", name, " have come and wait for their handlers");
}

}  // namespace

Channel::Channel(Transport& transport, const Limits& limits, PeerTable& peers, Ops& ops, Backlog& backlog,
                 ErrorQueue& errors, ModuleTable& modules, Statistics& statistics, Log log)
    : Module(modules, wire::channel::module, wire::channel::label_of),
      store(limits.hold_blocks + limits.backlog_bytes / BlockStore::footprint),
      link(transport, limits, peers, backlog, statistics),
      control(link, peers, store),
      outbox(link, control, peers, store, backlog, statistics, limits),
      inbox(control, peers, store, modules, limits, statistics),
      liveness(peers, link, control, limits.silence_limit),
      departures(ops, link, limits.has_helper),
      shutdown(peers, control),
      transport_(transport),
      peers_(peers),
      backlog_(backlog),
      errors_(errors),
      modules_(modules),
      statistics_(statistics),
      log_(log) {}

inline void Channel::receive(wire::Lane lane, const InboundFrame& frame) {
    if (lane == wire::Lane::messages) [[likely]] {
        inbox.accept(frame, peers_.presence != Presence::absent);
    } else {
        receive_control(lane, frame);
    }
}

void Channel::on_frame(const IncomingFrame& arrival) {
    const ArrivalTime time = link.stamper != nullptr ? time_of(arrival) : ArrivalTime();
    const std::optional<wire::Frame> frame = wire::decode_frame(arrival.bytes, arrival.cq_data);
    PeerState* const peer = frame ? peers_.authenticate(frame->envelope.source, frame->header.token) : nullptr;
    if (peer == nullptr) [[unlikely]] {
        ++statistics_.frames_dropped;
        return;
    }
    if (peer->failed()) [[unlikely]] {
        liveness.tell_failed(*peer);
        return;
    }
    ++statistics_.frames_received;
    peer->link.contacted = peer->liveness.heard_ever = peer->liveness.heard_lately = true;
    peer->liveness.heard_at = now;
    outbox.on_ack(*peer, frame->header.ack);
    // Field by field, since the compiler would copy the span through the stack, and stall.
    const Bytes body(frame->body.data(), frame->body.size());
    const InboundFrame inbound{*peer, frame->header.sequence, body, arrival.buffer, time};
    if (link.observer != nullptr) [[unlikely]] {
        receive_observed(frame->envelope.lane, inbound);
    } else {
        receive(frame->envelope.lane, inbound);
    }
}

[[gnu::noinline]] ArrivalTime Channel::time_of(const IncomingFrame& arrival) const noexcept {
    if (!arrival.time) return ArrivalTime(link.stamper->stamp(Moment::noticed));
    const TimeSource source = link.stamper->source();
    return ArrivalTime({*arrival.time, source, source == TimeSource::nic ? Moment::arrived : Moment::noticed});
}

[[gnu::noinline]] void Channel::receive_observed(wire::Lane lane, const InboundFrame& frame) {
    link.observer->begin_receive({frame.peer, lane, frame.sequence, frame.body});
    try {
        receive(lane, frame);
    } catch (...) {
        link.observer->end_receive();
        throw;
    }
    link.observer->end_receive();
}

[[gnu::noinline]] void Channel::receive_control(wire::Lane lane, const InboundFrame& frame) {
    PeerState& peer = frame.peer;
    if (lane != wire::Lane::control) {
        peers_.malformed(peer, "there is no lane ", static_cast<int>(lane));
        return;
    }
    for (Bytes records = frame.body; !records.empty();) {
        const std::optional<wire::Record> record = wire::take_record(records);
        if (!record) {
            peers_.malformed(peer, "a control record is empty, or runs past the end of its frame");
            return;
        }
        if ((record->header.subject & wire::ControlFlags::counted) != 0) ++peer.control.counted_received;
        Module* const module = modules_[wire::module_of(record->header.kind)];
        if (module == nullptr || !module->on_control({peer, *record})) {
            peers_.malformed(peer, "a control record of kind ", int{record->header.kind}, " and ", record->header.size,
                             " bytes is unknown, has the wrong size, or answers nothing that was asked");
        }
    }
}

bool Channel::on_control(const Received& received) {
    using namespace wire::channel;
    PeerState& peer = received.peer;
    switch (received.kind()) {
        case credit_request:
            return received.decode<Total>([&](Total limit) { return inbox.on_credit_request(peer, limit.value); });
        case ack_request:
            return received.decode<Total>([&](Total frames) {
                peer.in.ack_wanted_for = std::max(peer.in.ack_wanted_for, frames.value);
                control.consider_ack(peer);
                return true;
            });
        case ping: liveness.on_ping(peer); return true;
        case pong: peer.liveness.pinged = false; return true;
        case failure_report:
            return !peer.is_dynamic() &&
                   received.decode<Total>([&](Total rank) { return liveness.on_failure_report(rank.value); });
        case declared_failed: liveness.on_declared_failed(peer); return true;
        case closing:
            if (!peer.is_dynamic()) shutdown.on_closing_record(peer);
            return !peer.is_dynamic();
        case wire::channel::shutdown: shutdown.on_shutdown_record(peer); return true;
        case hello:
            if (!peer.is_dynamic()) return false;
            if (!peer.connection.is_established) peer.openness = Openness::open;
            peer.connection.is_established = true;
            if (!peer.connection.is_initiator) send_hello(peer);
            return true;
        default: return false;
    }
}

// Only the initiator sends first, since a provider that is bound to a wildcard cannot merge two connections made at
// once.
void Channel::send_hello(PeerState& peer) {
    if (peer.control.records.empty()) control.post_bytes(peer, wire::channel::hello);
}

void Channel::on_peer_failure(PeerState& peer, bool is_error) {
    if (is_error) liveness.report_failure(peer);
    if (!peer.connection.has_everything) transport_.fail_peer(peer.index);
    shutdown.on_peer_failure(peer);
    control.on_peer_failure(peer);
    const bool had_all = outbox.on_peer_failure(peer) && peer.ops_in(Scope::flush) == 0;
    if (!had_all && !peer.connection.has_everything) loss_ = peer.failure;
    link.on_peer_failure(peer);
    inbox.on_peer_failure(peer);
}

void Channel::on_peer_failure(PeerIndex peer, const Status& status) {
    liveness.on_peer_gone(peers_.at(peer), status.message());
}

// Peers hang up when they are done, so errors during the shutdown handshake are expected.
void Channel::on_error(const Status& status) {
    if (peers_.stage < Stage::shutdown_handshake) errors_.report(status);
}

// A client that dies must not fail its server, and its control socket reports the death anyway.
void Channel::on_loss(const Status& status) {
    if (peers_.has_dynamic() || (peers_.ever_had_dynamic() && peers_.size() == 1)) {
        log_.warn(status.message());
    } else {
        on_error(status);
    }
}

void Channel::explain(Explanation& explanation) {
    if (backlog_.congested()) explanation.note("the backlog is over half full, so sends from outside handlers wait");
    peers_.for_each_used([&](const PeerState& peer) {
        if (!peer.failed()) explain_lanes(peer, explanation);
    });
    shutdown.explain(explanation);
}

}  // namespace weft::detail
