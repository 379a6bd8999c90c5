#include "engine/channel/inbox.hpp"

#include "base/scope_exit.hpp"

#include <utility>

namespace weft::detail {
namespace {

template <class Handle>
[[gnu::always_inline]] inline auto while_handling(PeerState& peer, Handle handle) {
    peer.inbox.is_handling = true;
    const ScopeExit end([&] { peer.inbox.is_handling = false; });
    return handle();
}

bool is_active_message(const wire::RecordHeader& header) noexcept {
    return wire::module_of(header.kind) == wire::active_message_module;
}

Bytes unhandled_records(const StoredFrame& frame, std::span<std::byte> scratch) noexcept {
    frame.copy_to(scratch.data());
    return scratch.first(frame.size).subspan(frame.handled);
}

}  // namespace

Inbox::Inbox(Control& control, PeerTable& peers, BlockStore& store, const ModuleTable& modules, const Limits& limits,
             Statistics& statistics)
    : control_(control),
      peers_(peers),
      store_(store),
      modules_(modules),
      statistics_(statistics),
      credit_(*this, limits.receive.shared_blocks, false),
      scratch_(wire::body_limit(std::max(limits.transport.frame_limit, limits.transport.large_frame_limit))) {}

// The fast path, for a frame of one record that is next in order and has nothing ahead of it.
bool Inbox::accept_single(const InboundFrame& frame, bool may_call) {
    PeerState& peer = frame.peer;
    const std::size_t size = frame.body.size();
    if (size < wire::record_header_size || size > scratch_.size()) return false;
    const Received received{peer,
                            {wire::RecordHeader::unpack(wire::load<std::uint64_t>(frame.body.data())),
                             frame.body.subspan(wire::record_header_size)},
                            frame.time,
                            frame.buffer};
    const wire::RecordHeader& header = received.record.header;
    if (header.count == 0 || wire::record_header_size + padded(header.size) * header.count != size ||
        frame.sequence != static_cast<std::uint32_t>(peer.in.received) || peer.is_dynamic() || has_frame_ahead(peer) ||
        !peer.inbox.early.empty() || !peer.in.credit.admit(wire::blocks_for(size))) [[unlikely]] {
        return false;
    }
    const bool runs_handler = is_active_message(header);
    if (!runs_handler) pass_to_module(received);
    ++peer.in.received;
    if (!runs_handler || while_handling(peer, [&] { return handler_->handle(received, may_call); })) [[likely]] {
        credit_.release(peer.in.credit, wire::blocks_for(size));
    } else {
        release_or_hold(frame, size, nullptr);
    }
    control_.consider_ack(peer);
    return true;
}

void Inbox::accept_any(const InboundFrame& frame, bool may_call) {
    PeerState& peer = frame.peer;
    const std::uint64_t sequence = wire::widen(frame.sequence, peer.in.received);
    const auto repeats = [&](const StoredFrame& early) { return early.sequence == sequence; };
    if (frame.body.empty() || frame.body.size() > scratch_.size() || peer.inbox.early.find(repeats) != nullptr ||
        sequence - peer.in.received >= peer.in.frame_window ||
        !peer.in.credit.admit(wire::blocks_for(frame.body.size()))) [[unlikely]] {
        peers_.malformed(peer, "frame ", frame.sequence, " of ", frame.body.size(),
                         " bytes is empty, too long, repeated, or beyond its sender's credit");
        return;
    }
    if (sequence != peer.in.received || (peer.is_dynamic() && !peer.connection.is_announced)) [[unlikely]] {
        store_early(frame, sequence);
        return;
    }

    // An acknowledgement says that the frame's puts and atomics have been applied, and any handler may send one.
    Bytes rest = pass_to_modules(peer, frame.body, frame.time);
    ++peer.in.received;
    const bool is_first = !has_frame_ahead(peer);
    if (!is_first) release_or_hold(frame, rest.size(), peer.inbox.held.back());
    take_early(peer);  // before any handler, which may be slow
    if (is_first) {
        rest = while_handling(peer, [&] { return handle(frame, rest, may_call); });
        release_or_hold(frame, rest.size(), nullptr);
    }
    control_.consider_ack(peer);
}

void Inbox::release_or_hold(const InboundFrame& frame, std::size_t unhandled, StoredFrame* previous) {
    PeerState& peer = frame.peer;
    if (unhandled == 0) {
        credit_.release(peer.in.credit, wire::blocks_for(frame.body.size()));
        return;
    }
    StoredFrame& stored = store(frame, 0);
    stored.leave_unhandled(unhandled);
    peer.inbox.held.insert_after(previous, stored);
    if (is_draining_) may_advance_ = true;  // that drain will leave it, even if nothing is then ahead of it
    ready_.add_once(peer);
}

void Inbox::catch_up(PeerState& peer) {
    take_early(peer);
    control_.consider_ack(peer);
}

void Inbox::pass_to_module(const Received& received) {
    Module* const module = modules_[wire::module_of(received.kind())];
    if (module == nullptr || !module->on_message(received)) [[unlikely]] {
        peers_.malformed(received.peer, "a record of kind ", int{received.kind()}, " and ", received.item().size(),
                         " bytes is unknown, has the wrong size, or goes beyond what it was granted");
    }
}

// Returns the records from the first active message on.
Bytes Inbox::pass_to_modules(PeerState& peer, Bytes records, ArrivalTime time) {
    std::optional<Bytes> rest;
    while (!records.empty()) {
        const Bytes here = records;
        const std::optional<wire::Record> record = wire::take_record(records);
        if (!record) return rest.value_or(here);  // `handle` reports it
        if (!is_active_message(record->header)) {
            pass_to_module({peer, *record, time});
        } else if (!rest) {
            rest = here;
        }
    }
    return rest.value_or(Bytes());
}

// Handles the active messages among the records, and returns the records from the first that must wait.
Bytes Inbox::handle(const InboundFrame& frame, Bytes records, bool may_call) {
    while (!records.empty()) {
        Bytes rest = records;
        const std::optional<wire::Record> record = wire::take_record(rest);
        if (!record) [[unlikely]] {
            peers_.malformed(frame.peer, "a record is empty, or runs past the end of its frame");
            return {};
        }
        if (is_active_message(record->header) &&
            !handler_->handle({frame.peer, *record, frame.time, frame.buffer}, may_call)) {
            break;
        }
        records = rest;
    }
    return records;
}

void Inbox::take_early(PeerState& peer) {
    while (!peer.inbox.early.empty() && peer.inbox.early.front()->sequence == peer.in.received) {
        early_scratch_.resize(std::max<std::size_t>(early_scratch_.size(), peer.inbox.early.front()->size));
        StoredFrame& frame = peer.inbox.early.pop_front();
        frame.leave_unhandled(pass_to_modules(peer, unhandled_records(frame, early_scratch_), frame.arrived).size());
        ++peer.in.received;
        if (frame.handled == frame.size) {
            drop(peer, frame);
        } else {
            peer.inbox.held.push_back(frame);
            ready_.add_once(peer);
            may_advance_ = true;
        }
    }
}

StoredFrame& Inbox::store(const InboundFrame& frame, std::uint64_t sequence) {
    StoredFrame& stored = store_.create_frame();
    store_.append(stored, frame.body);
    stored.sequence = sequence;
    stored.arrived = frame.time;
    ++statistics_.frames_held;
    return stored;
}

void Inbox::store_early(const InboundFrame& frame, std::uint64_t sequence) {
    FrameQueue& early = frame.peer.inbox.early;
    StoredFrame* previous = nullptr;
    for (StoredFrame* each = early.front(); each != nullptr && each->sequence < sequence; each = each->next) {
        previous = each;
    }
    early.insert_after(previous, store(frame, sequence));
}

std::size_t Inbox::drain() {
    is_draining_ = true;
    const ScopeExit end([&] { is_draining_ = false; });
    may_advance_ = false;
    std::size_t count = 0;
    if (std::exchange(retry_, false)) {
        count = handler_->handle_fetched();
        while (!stalled_.empty()) ready_.push_back(stalled_.front());
    }
    ready_.drain([&](PeerState& peer) {
        const auto [frames, is_stalled] = handle_held(peer, true);
        count += frames;
        if (is_stalled) stalled_.push_back(peer);
    });
    return count;
}

// What must still wait stays ready, since it may be waiting only for a turn that can run handlers.
std::size_t Inbox::advance_held() {
    if (!can_advance_held()) return 0;
    may_advance_ = false;
    while (retry_ && !stalled_.empty()) ready_.push_back(stalled_.front());
    std::size_t count = 0;
    ready_.drain([&](PeerState& peer) {
        if (!peer.inbox.is_handling) count += handle_held(peer, false).first;
        if (!peer.inbox.held.empty()) ready_.push_back(peer);
    });
    return count;
}

std::pair<std::size_t, bool> Inbox::handle_held(PeerState& peer, bool may_call) {
    FrameQueue& held = peer.inbox.held;
    std::size_t count = 0;
    bool is_stalled = false;
    // What the helper takes in during these handlers is for the next turn, or this one might never end.
    for (const StoredFrame* last = held.back(); last != nullptr && !is_stalled;) {
        StoredFrame& frame = *held.front();
        if (&frame == last) last = nullptr;
        const Bytes records = unhandled_records(frame, scratch_);
        const Bytes rest = handle({peer, 0, records, no_buffer, frame.arrived}, records, may_call);
        if (rest.size() != records.size()) ++count;
        is_stalled = !rest.empty();
        is_stalled ? frame.leave_unhandled(rest.size()) : drop(peer, held.pop_front());
    }
    control_.consider_ack(peer);
    return {count, is_stalled};
}

void Inbox::drop(PeerState& peer, StoredFrame& frame) {
    credit_.release(peer.in.credit, wire::blocks_for(frame.size));
    store_.destroy(frame);
}

bool Inbox::on_credit_request(PeerState& peer, std::uint64_t limit) {
    return peer.in.may_request_credit &&
           credit_.on_request(peer.in.credit, limit, wire::blocks_for(peer.path.body_limit));
}

// What had arrived in order is still handled.
void Inbox::on_peer_failure(PeerState& peer) {
    while (!peer.inbox.early.empty()) drop(peer, peer.inbox.early.pop_front());
    credit_.reclaim(peer.in.credit);
    retry_stalled();
}

}  // namespace weft::detail
