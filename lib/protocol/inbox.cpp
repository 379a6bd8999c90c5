#include "protocol/inbox.hpp"

namespace weft::detail {

Inbox::Inbox(Context& context, Control& control, Handlers& handlers, LargeReceives& large, Server& server)
    : context_(context),
      control_(control),
      handlers_(handlers),
      large_(large),
      server_(server),
      scratch_(context.limits.transport.frame_limit),
      reserve_(context.limits.terms.reserve) {}

// The short way for most frames: next in order, with nothing ahead of them, and one run for a handler of the job's.
bool Inbox::handle_lone_run(const Inbound& frame) {
    PeerState& peer = frame.peer;
    ReceiveCredit& credit = peer.receive_credit;
    const std::size_t size = frame.body.size();
    if (size < wire::record_header_size || size > peer.body_limit) return false;
    const auto header = wire::RecordHeader::unpack(wire::load<std::uint64_t>(frame.body.data()));
    if (header.kind != wire::Kind::run || header.count == 0 || group_of(header.subject) != 0 ||
        wire::record_header_size + padded(header.size) * header.count != size) [[unlikely]] {
        return false;
    }
    if (frame.sequence != static_cast<std::uint32_t>(credit.received()) || peer.id.is_connection() ||
        !peer.inbox.held.empty() || !peer.inbox.early.empty() || peer.large_receives.count != 0 ||
        !credit.admit(credit.received(), wire::blocks_for(size))) [[unlikely]] {
        return false;
    }
    credit.count_in_order();
    handlers_.dispatch(peer.id, header, frame.body.subspan(wire::record_header_size).data(), frame.buffer);
    consume(peer, size);
    control_.consider_receipt(peer);
    return true;
}

void Inbox::accept_any(const Inbound& frame, bool may_call) {
    PeerState& peer = frame.peer;
    auto& box = peer.inbox;
    ReceiveCredit& credit = peer.receive_credit;
    const std::uint64_t sequence = wire::widen(frame.sequence, credit.received());
    const auto repeats = [&](const StoredFrame& early) { return early.sequence == sequence; };
    if (frame.body.empty() || frame.body.size() > peer.body_limit || box.early.find(repeats) != nullptr ||
        !credit.admit(sequence, wire::blocks_for(frame.body.size()))) [[unlikely]] {
        context_.malformed(peer, "frame ", frame.sequence, " of ", frame.body.size(),
                           " bytes is empty, too long, repeated, or beyond its sender's credit");
        return;
    }
    if (sequence != credit.received() || (peer.id.is_connection() && !peer.outside.announced)) [[unlikely]] {
        hold_early(peer, frame.body, sequence);
        return;
    }

    // A receipt says that the frame's writes and atomics have been applied, and a handler may send one.
    Bytes rest = serve(peer, frame.body);
    credit.count_in_order();
    if (box.held.empty()) rest = handle(peer, rest, frame.buffer, may_call);
    if (rest.empty()) [[likely]] {
        consume(peer, frame.body.size());
    } else {
        box.held.push_back(hold(frame.body, sequence));
        box.held.back()->leave_unhandled(rest.size());
    }
    catch_up(peer);
}

void Inbox::catch_up(PeerState& peer) {
    auto& box = peer.inbox;
    while (!box.early.empty() && box.early.front()->sequence == peer.receive_credit.received()) take_early(peer);
    if (!box.held.empty() && !stalled_.contains(peer)) ready_.add_once(peer);
    control_.consider_receipt(peer);
}

// Returns the records from the first that is not served.
Bytes Inbox::serve(PeerState& peer, Bytes records) {
    std::optional<Bytes> left;
    while (!records.empty()) {
        const Bytes here = records;
        const std::optional<wire::Record> record = wire::take_record(records);
        if (!record) return left.value_or(here);  // `handle` reports it
        if (!wire::is_served(record->header.kind)) {
            if (!left) left = here;
        } else if (!server_.serve(peer, *record)) [[unlikely]] {
            context_.malformed(peer, "a record of kind ", static_cast<int>(record->header.kind), " and ",
                               record->header.size, " bytes has the wrong size, or goes beyond what it was granted");
        }
    }
    return left.value_or(Bytes());
}

// Returns the records that are left.
Bytes Inbox::recall(const StoredFrame& frame) noexcept {
    FrameStore::copy(frame, scratch_.data());
    context_.arrival = frame.arrived;
    return Bytes(scratch_).first(frame.size).subspan(frame.handled);
}

void Inbox::take_early(PeerState& peer) {
    StoredFrame& frame = peer.inbox.early.pop_front();
    frame.leave_unhandled(serve(peer, recall(frame)).size());
    peer.receive_credit.count_in_order();
    if (frame.handled == frame.size) {
        drop(peer, frame);
    } else {
        peer.inbox.held.push_back(frame);
    }
}

StoredFrame& Inbox::hold(Bytes body, std::uint64_t sequence) {
    StoredFrame& frame = context_.store.create();
    context_.store.append(frame, body);
    frame.sequence = sequence;
    frame.arrived = context_.arrival;
    ++frames_held_;
    ++context_.statistics.frames_held;
    return frame;
}

void Inbox::hold_early(PeerState& peer, Bytes body, std::uint64_t sequence) {
    StoredFrame* previous = nullptr;
    for (StoredFrame* each = peer.inbox.early.front(); each != nullptr && each->sequence < sequence;
         each = each->next) {
        previous = each;
    }
    peer.inbox.early.insert_after(previous, hold(body, sequence));
}

// Returns the records that must wait.
Bytes Inbox::handle(PeerState& peer, Bytes records, std::uint32_t buffer, bool may_call) {
    while (!records.empty()) {
        Bytes rest = records;
        const std::optional<wire::Record> record = wire::take_record(rest);
        if (!record) [[unlikely]] {
            context_.malformed(peer, "a record is empty, or runs past the end of its frame");
            return {};
        }
        if (!wire::is_served(record->header.kind) && !handle(peer, *record, buffer, may_call)) break;
        records = rest;
    }
    return records;
}

bool Inbox::handle(PeerState& peer, const wire::Record& record, std::uint32_t buffer, bool may_call) {
    const wire::RecordHeader& header = record.header;
    const wire::Kind kind = header.kind;
    if (peer.id.is_connection()) [[unlikely]] {
        if (context_.holds_up(peer)) return false;
        if (group_of(header.subject) != 0) {
            context_.malformed(peer, "it names a group, and belongs to none");
            return true;
        }
    }
    if (group_of(header.subject) != 0 && context_.groups.is_dormant(group_of(header.subject))) return false;
    if ((kind == wire::Kind::call || kind == wire::Kind::call_offer) && Control::piling_up(peer)) return false;
    if (kind == wire::Kind::offer || kind == wire::Kind::call_offer) return large_.on_offer(peer, record, may_call);
    if (kind == wire::Kind::bundle || kind == wire::Kind::bundle_offer) return large_.on_bundle(peer, record, may_call);
    if (!may_call || peer.large_receives.count != 0) return false;

    if (kind == wire::Kind::run) [[likely]] {
        handlers_.dispatch(peer.id, header, record.items.data(), buffer);
        return true;
    }
    Bytes payload = record.first_item();
    if (const auto immediate = kind == wire::Kind::immediate ? wire::take<wire::Immediate>(payload) : std::nullopt) {
        handlers_.dispatch(header.subject, {peer.id, immediate->get(), false, payload.data(), payload.size(), 1},
                           {buffer});
    } else if (const auto call = kind == wire::Kind::call ? wire::take<wire::CallHead>(payload) : std::nullopt) {
        handlers_.answer(peer, header.subject, *call, {peer.id, {}, false, payload.data(), payload.size(), 1},
                         {buffer});
    } else {
        context_.malformed(peer, "a record of kind ", static_cast<int>(kind), " and ", header.size,
                           " bytes is not a message");
    }
    return true;
}

std::size_t Inbox::drain() {
    std::size_t count = 0;
    ready_.drain([&](PeerState& peer) {
        FrameQueue& held = peer.inbox.held;
        while (!held.empty()) {
            StoredFrame& frame = *held.front();
            const Bytes records = recall(frame);
            const Bytes rest = handle(peer, records, no_buffer, true);
            if (rest.size() != records.size()) ++count;
            if (!rest.empty()) {
                frame.leave_unhandled(rest.size());
                stalled_.add_once(peer);
                break;
            }
            drop(peer, held.pop_front());
        }
        control_.consider_receipt(peer);
    });
    return count;
}

void Inbox::resume_stalled() noexcept {
    stalled_.drain([&](PeerState& peer) { ready_.add_once(peer); });
}

void Inbox::drop(PeerState& peer, StoredFrame& frame) {
    consume(peer, frame.size);
    context_.store.destroy(frame);
    --frames_held_;
}

inline void Inbox::consume(PeerState& peer, std::size_t size) {
    ++frames_handled_;
    reserve_ += peer.receive_credit.consume(wire::blocks_for(size));
    if (!borrowers_.empty()) lend();
}

void Inbox::on_want(PeerState& peer, const wire::Limit& want) {
    if (!peer.receive_credit.want(want.total, wire::blocks_for(peer.body_limit))) {
        context_.malformed(peer, "it asks for more credit than a frame can need");
        return;
    }
    control_.consider_receipt(peer);
    borrowers_.add_once(peer);
    lend();
}

void Inbox::on_confirm(PeerState& peer, const wire::Confirm& confirm) {
    peer.receive_credit.confirm_at(confirm.frames);
    control_.consider_receipt(peer);
}

// First come, first served. A loan is for exactly one frame that is ready to leave, so it always comes back.
void Inbox::lend() {
    while (!borrowers_.empty()) {
        PeerState& peer = *borrowers_.front();
        if (!peer.failed()) {
            if (peer.receive_credit.shortfall() > reserve_) return;
            reserve_ -= peer.receive_credit.shortfall();
            peer.receive_credit.borrow();
            control_.consider_receipt(peer);
        }
        borrowers_.pop_front();
    }
}

// What arrived in order is still handled.
void Inbox::abandon(PeerState& peer) {
    while (!peer.inbox.early.empty()) drop(peer, peer.inbox.early.pop_front());
    reserve_ += peer.receive_credit.write_off();
    lend();
}

}  // namespace weft::detail
