#include "protocol/engine.hpp"

#include <utility>

namespace weft::detail {

Engine::Engine(Transport& transport, const Limits& limits, PeerTable peers, Log log)
    : context_(transport, limits, std::move(peers), log),
      link_(context_, *this),
      control_(context_, link_),
      outbox_(context_, link_, control_),
      callbacks_(context_),
      handlers_(context_),
      large_sends_(context_, link_, outbox_, callbacks_),
      large_receives_(context_, control_, handlers_),
      inbox_(context_, control_, handlers_, large_receives_),
      collective_(context_, control_),
      farewell_(context_, link_, control_) {}

Status Engine::send(Peer destination, HandlerId handler, Parts parts, const SendOptions& options, Origin origin) {
    if (stage_ > (origin == Origin::handler ? Stage::closing : Stage::open)) [[unlikely]] {
        return failure(Code::closed, "cannot send: the runtime is closing or closed");
    }
    PeerState* const peer = context_.peers.find(destination);
    if (peer == nullptr) [[unlikely]] {
        return context_.peers.no_such(destination);
    }
    if (peer->failed()) [[unlikely]] {
        return peer->failure;
    }
    if (Notifier::wanted(options.completion)) {
        if (Status status = Notifier::check(options.completion); !status.done()) return status;
    }

    const Item item{.handler = handler, .parts = parts, .size = total_size(parts)};
    Status status = item.size <= wire::eager_limit(peer->body_limit) ? send_eager(*peer, item, options, origin)
                                                                     : large_sends_.post(*peer, item, options, origin);
    if (status.accepted()) {
        ++context_.statistics.messages_sent;
        context_.statistics.bytes_sent += item.size;
    }
    return status;
}

Status Engine::send_eager(PeerState& peer, Item item, const SendOptions& options, Origin origin) {
    const wire::Immediate immediate = wire::Immediate::from(options.immediate);
    if (options.immediate) {
        item.kind = wire::Kind::immediate;
        item.head = wire::bytes_of(immediate);
        item.size += sizeof(immediate);
    }
    if (!Notifier::wanted(options.completion)) [[likely]] {
        return outbox_.post(peer, item, origin) ? Code::done : Code::retry;
    }
    // The message must leave room for its callback.
    const std::size_t room = Notifier::footprint(options.completion);
    if (room != 0 && !context_.backlog.admits(origin, room)) return Code::retry;
    context_.backlog.take(room);
    const bool accepted = outbox_.post(peer, item, origin);
    context_.backlog.give_back(room);
    if (!accepted) return Code::retry;
    Notifier::end_at_once(options.completion, callbacks_);
    return {};
}

std::size_t Engine::follow_up(Turn turn) {
    std::size_t events = bury_failed();
    if (turn.may_call) events += call_program();
    events += push();
    events += advance_collective();
    if (turn.ends_burst) outbox_.end_burst();
    return events;
}

std::size_t Engine::call_program() {
    const std::size_t delivered = large_receives_.deliver();
    if (delivered != 0) inbox_.resume_stalled();
    const std::size_t drained = inbox_.drain();
    // Offers may have queued behind one that was then refused.
    if (drained != 0 && large_receives_.empty()) inbox_.resume_stalled();
    return delivered + drained + callbacks_.run();
}

// Control goes last, since the frames before it carry receipts for free.
std::size_t Engine::push() {
    const std::uint64_t before = outbox_.frames_sent();
    large_receives_.push();
    outbox_.push();
    large_sends_.push();
    control_.push();
    return outbox_.frames_sent() - before;
}

std::size_t Engine::advance_collective() {
    if (!collective_.running() || !collective_.advance(idle_counts())) return 0;
    control_.push();
    return 1;
}

std::optional<Totals> Engine::idle_counts() const noexcept {
    const bool receiving = link_.has_own_frames() || !inbox_.empty() || !large_receives_.empty();
    if (has_undelivered() || receiving || !callbacks_.empty()) return std::nullopt;
    return Totals{outbox_.frames_sent(), inbox_.frames_handled()};
}

void Engine::on_inbound(const Inbound& frame) {
    outbox_.resume(frame.peer);
    if (frame.lane == wire::Lane::messages) [[likely]] {
        inbox_.accept(frame, may_call_);
        return;
    }
    if (frame.lane != wire::Lane::control) {
        context_.malformed(frame.peer, "there is no lane ", static_cast<int>(frame.lane));
        return;
    }
    for (Bytes records = frame.body; !records.empty();) {
        const std::optional<wire::Record> record = wire::take_record(records);
        if (!record || !on_control(frame.peer, record->header.kind, record->first_item())) {
            context_.malformed(frame.peer, "a control record is of an unknown kind, or of the wrong size");
            if (!record) return;
        }
    }
}

bool Engine::on_control(PeerState& peer, wire::Kind kind, Bytes item) {
    const auto pass = [&]<class Part, class Body>(Part& part, void (Part::*method)(PeerState&, const Body&)) {
        if (item.size() != sizeof(Body)) return false;
        (part.*method)(peer, wire::load<Body>(item.data()));
        return true;
    };
    switch (kind) {
        case wire::Kind::want: return pass(inbox_, &Inbox::on_want);
        case wire::Kind::confirm: return pass(inbox_, &Inbox::on_confirm);
        case wire::Kind::pull: return pass(large_sends_, &LargeSends::on_pull);
        case wire::Kind::finished: return pass(large_sends_, &LargeSends::on_finished);
        case wire::Kind::share: return pass(collective_, &Collective::on_share);
        case wire::Kind::chunk: large_receives_.on_chunk(peer, item); return true;
        case wire::Kind::goodbye: farewell_.on_goodbye(peer); return true;
        default: return false;
    }
}

std::size_t Engine::bury_failed() {
    std::size_t count = 0;
    context_.newly_failed.drain([&](PeerState& peer) {
        // A peer that has said goodbye may hang up before the last frames to it have been acknowledged.
        if (!peer.farewell.heard) {
            context_.faults.report(peer.failure);
            collective_.abandon(peer.failure);
        }
        farewell_.on_goodbye(peer);
        control_.abandon(peer);
        outbox_.abandon(peer);
        large_sends_.abandon(&peer, peer.failure);
        large_receives_.abandon(peer);
        inbox_.abandon(peer);
        ++count;
    });
    return count;
}

void Engine::begin_flush() {
    outbox_.begin_flush();
    large_sends_.begin_flush();
}

Status Engine::flush_status() const {
    const Status frames = outbox_.flush_status();
    return frames.done() && !large_sends_.flushed() ? Code::pending : frames;
}

void Engine::refuse_outside_sends() noexcept {
    outbox_.settle_cursors();
    if (stage_ == Stage::open) stage_ = Stage::closing;
}

void Engine::say_goodbye() {
    if (std::exchange(stage_, Stage::parting) != Stage::parting) farewell_.begin();
}

void Engine::shut_down() {
    stage_ = Stage::shut_down;
    outbox_.settle_cursors();
    context_.transport.shut_down();
    large_receives_.clear();
    large_sends_.abandon(nullptr, failure(Code::cancelled, "the runtime was shut down before a send had ended"));
}

Statistics Engine::statistics() {
    outbox_.settle_cursors();
    Statistics statistics = context_.statistics;
    statistics.buffers_cycled = context_.transport.buffers_cycled();
    statistics.backlog_bytes = context_.backlog.used();
    statistics.buffer_bytes = context_.limits.buffer_bytes();
    return statistics;
}

}  // namespace weft::detail
