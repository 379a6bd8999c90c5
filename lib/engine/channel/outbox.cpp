#include "engine/channel/outbox.hpp"

#include "engine/channel/records.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weft::detail {
namespace {

constexpr std::size_t stored_size(std::size_t bytes) noexcept {
    return wire::blocks_for(bytes) * BlockStore::footprint;
}

constexpr std::size_t record_size(const Item& item) noexcept {
    return wire::record_size(item.size);
}

// The peer that last read a frame still has its cache lines. Small messages would wait for them a few at a time, and a
// store to each asks for many at once. Some CPUs drop so many prefetches.
void store_to_each_line(std::span<std::byte> body) noexcept {
    constexpr std::size_t line_size = 64;
    for (std::size_t at = 0; at < body.size(); at += line_size) body[at] = {};
}

bool joins_run(const PeerState& peer, const Item& item) noexcept {
    const auto& box = peer.outbox;
    return box.run_at != nullptr && box.run.kind == item.kind && box.run.subject == item.subject &&
           box.run.size == item.size && box.run.count < wire::RecordHeader::max_count(item.size);
}

/// The bytes that the item adds to the frame that is being packed.
std::size_t growth(const PeerState& peer, const Item& item) noexcept {
    return joins_run(peer, item) ? padded(item.size) : record_size(item);
}

/// Where the frame that is being packed can grow without taking more credit or more of the backlog.
std::span<std::byte> spare_room(const PeerState& peer) noexcept {
    const auto& box = peer.outbox;
    if (box.backlog.empty()) {
        if (box.open == nullptr) return {};
        return {box.open->body() + box.open_size, box.open_room - box.open_size};
    }
    const std::span<std::byte> spare = box.backlog.back()->spare();
    return spare.first(std::min<std::size_t>(spare.size(), peer.path.body_limit - box.backlog.back()->size));
}

/// `write(bytes)` appends to a frame, and returns where the bytes now lie.
template <class Write>
void pack(PeerState& peer, const Item& item, Write write) {
    auto& box = peer.outbox;
    if (joins_run(peer, item)) {
        ++box.run.count;
        wire::store(box.run_at, box.run.pack());
    } else {
        box.run = {.kind = item.kind, .subject = item.subject, .size = static_cast<std::uint32_t>(item.size)};
        std::byte* const header = write(wire::bytes_of(box.run.pack()));
        box.run_at = item.run.items != nullptr ? header : nullptr;
    }
    constexpr std::array<std::byte, payload_alignment> zeros{};
    if (!item.header.empty()) write(item.header);
    for (const Bytes part : item.parts) {
        if (!part.empty()) write(part);
    }
    if (padded(item.size) != item.size) write(Bytes(zeros).first(padded(item.size) - item.size));
}

}  // namespace

bool Outbox::post(PeerState& peer, const Item& item, Origin origin) {
    auto& box = peer.outbox;
    if (origin == Origin::internal && (peer.failed() || peers_.stage >= Stage::shutdown_handshake)) return true;
    post_open_batch(peer);
    close_cursor(peer);
    if (origin == Origin::program && holds_back(peer)) return false;
    if (box.fenced != nullptr && !item.passes_fences) [[unlikely]] {
        return post_fenced(peer, item, origin);
    }
    unacknowledged_.add_once(peer);
    if (item.timed != 0) [[unlikely]] {
        return post_timed(peer, item, origin);
    }
    if (!make_room(peer, item)) {
        if (!enqueue(peer, item, origin)) return false;
        if (aggregate_) open_cursor(peer, item);
        return true;
    }

    pack(peer, item, [&](Bytes bytes) {
        std::byte* const at = box.open->body() + box.open_size;
        std::memcpy(at, bytes.data(), bytes.size());
        box.open_size += static_cast<std::uint32_t>(bytes.size());
        return at;
    });
    if (item.awaited && !std::exchange(box.open->awaited, true)) link_.count_awaited(peer);
    if ((box.burst != burst_ && !item.more) || !aggregate_ || box.open_room - box.open_size < padded(item.size) ||
        (box.run_at == nullptr && !item.more && is_worth_sending(peer, 0))) {
        box.burst = burst_;
        push(peer);
    } else {
        open_cursor(peer, item);
        packing_.add_once(peer);
    }
    return true;
}

void Outbox::push(PeerState& peer) {
    const auto& box = peer.outbox;
    if (box.open == nullptr) return;
    send_open(peer);
    if (box.open != nullptr || !box.backlog.empty()) unsent_.push_back(peer);
}

void Outbox::send_first(SendFrame& frame, std::size_t size) {
    PeerState& peer = *frame.peer;
    auto& box = peer.outbox;
    box.burst = burst_;
    if (!send(frame, size)) [[unlikely]] {
        box.open = &frame;
        box.open_size = box.open_room = static_cast<std::uint32_t>(size);
        ++frames_waiting_;
        move_open_to_backlog(peer);
        unsent_.add_once(peer);
    }
    unacknowledged_.add_once(peer);
}

// The frame goes by way of the backlog, so that it waits for credit like any other.
bool Outbox::post_timed(PeerState& peer, const Item& item, Origin origin) {
    auto& box = peer.outbox;
    if (box.open != nullptr) send_open(peer);
    if (!enqueue(peer, item, origin)) return false;
    box.backlog.back()->timed = true;
    timed_frames_.emplace(box.backlog.back(), item.timed);
    if (box.open == nullptr) send_backlog(peer);
    return true;
}

// As with the backlog, the program may have one frame waiting.
bool Outbox::post_fenced(PeerState& peer, const Item& item, Origin origin) {
    FrameQueue& fenced = *peer.outbox.fenced;
    StoredFrame* frame = fenced.back();
    const bool joins = frame != nullptr && !frame->timed && item.timed == 0 && aggregate_ &&
                       frame->size + record_size(item) <= peer.path.body_limit;
    const std::size_t size = joins ? frame->size : 0;
    const std::size_t cost = stored_size(size + record_size(item)) - stored_size(size);
    if (origin == Origin::program && frame != nullptr && !joins) return false;
    if (!backlog_.admits(peer, origin, cost + item.reserve)) return false;

    backlog_.charge_frame(peer, cost);
    if (!joins) {
        frame = &store_.create_frame();
        fenced.push_back(*frame);
    }
    frame->awaited = frame->awaited || item.awaited;
    frame->timed = item.timed != 0;
    if (frame->timed) timed_frames_.emplace(frame, item.timed);
    peer.outbox.run_at = nullptr;
    pack(peer, item, [&](Bytes bytes) -> std::byte* {
        store_.append(*frame, bytes);
        return nullptr;  // so that no item joins the record
    });
    return true;
}

void Outbox::release(PeerState& peer, FrameQueue& fenced) {
    if (fenced.empty()) return;
    close_cursor(peer);
    while (!fenced.empty()) append_to_backlog(peer, fenced.pop_front());
    unsent_.push_back(peer);
    unacknowledged_.add_once(peer);
}

void Outbox::drop(PeerState& peer, FrameQueue& fenced) noexcept {
    while (!fenced.empty()) destroy(peer, fenced.pop_front());
}

bool Outbox::make_room(PeerState& peer, const Item& item) {
    auto& box = peer.outbox;
    if (!box.backlog.empty()) return false;
    if (box.open != nullptr) {
        if (aggregate_ && box.open_size + growth(peer, item) <= box.open_room) return true;
        send_open(peer);
        if (box.open != nullptr || !box.backlog.empty()) return false;
    }
    const std::size_t credit = peer.out.available() * wire::block_size;
    if (credit < record_size(item)) return false;
    const bool is_bulky = item.size >= wire::RecordHeader::least_large_item;
    const bool expects_more = box.burst == burst_ ? box.streaming || is_bulky : item.more && is_bulky;
    if (expects_more && aggregate_ && credit > peer.path.body_limit) box.open = link_.acquire_large(peer);
    if (box.open == nullptr) box.open = link_.acquire(peer, Priority::bulk);
    if (box.open == nullptr) return false;
    box.open_size = 0;
    box.open_room = static_cast<std::uint32_t>(std::min(credit, box.open->body_limit()));
    if (peer.path.local && expects_more && aggregate_ && !is_bulky)
        store_to_each_line({box.open->body(), box.open_room});
    ++frames_waiting_;
    return true;
}

bool Outbox::enqueue(PeerState& peer, const Item& item, Origin origin) {
    auto& box = peer.outbox;
    StoredFrame* frame = box.backlog.back();
    // A frame for which credit has been requested must not grow, or the grant would be too small for it.
    const bool sealed = frame == nullptr || frame->timed || item.timed != 0 ||
                        (frame == box.backlog.front() && peer.out.credit.has_request());
    const bool joins = !sealed && aggregate_ && frame->size + growth(peer, item) <= peer.path.body_limit;

    const bool is_growing = box.open == nullptr && box.backlog_frames == (joins ? 1U : 0U) && !box.waiting_for_credit;
    is_growing ? packing_.add_once(peer) : unsent_.push_back(peer);

    // The program may have one frame waiting for each peer. That is enough to keep a burst to many peers from taking
    // one round trip after another, and so little that a stopped peer does not hold up the rest.
    if (origin == Origin::program && box.backlog_frames > (joins ? 1U : 0U)) return false;
    const std::size_t cost = joins ? stored_size(frame->size + growth(peer, item)) - stored_size(frame->size)
                                   : stored_size(record_size(item));
    if (!backlog_.admits(peer, origin, cost + item.reserve)) return false;

    backlog_.charge_frame(peer, cost);
    if (!joins) frame = &extend_backlog(peer);
    frame->awaited = frame->awaited || item.awaited;
    pack(peer, item, [&](Bytes bytes) {
        store_.append(*frame, bytes);
        return frame->tail(bytes.size());
    });
    return true;
}

StoredFrame& Outbox::extend_backlog(PeerState& peer) {
    StoredFrame& frame = store_.create_frame();
    append_to_backlog(peer, frame);
    return frame;
}

void Outbox::append_to_backlog(PeerState& peer, StoredFrame& frame) {
    peer.outbox.backlog.push_back(frame);
    if (peer.outbox.backlog_frames++ == 0 && link_.observer != nullptr) link_.observer->begin_stall(peer.id);
    peer.outbox.run_at = nullptr;
    ++frames_waiting_;
}

void Outbox::destroy(PeerState& peer, StoredFrame& frame) noexcept {
    backlog_.refund_frame(peer, stored_size(frame.size));
    if (frame.timed) timed_frames_.erase(&frame);
    store_.destroy(frame);
}

void Outbox::drop_backlog_front(PeerState& peer) noexcept {
    destroy(peer, peer.outbox.backlog.pop_front());
    --frames_waiting_;
    if (--peer.outbox.backlog_frames != 0) return;
    peer.outbox.run_at = nullptr;
    if (link_.observer != nullptr) link_.observer->end_stall(peer.id);
}

void Outbox::open_cursor(PeerState& peer, const Item& item) noexcept {
    auto& box = peer.outbox;
    if (box.run_at == nullptr || box.run.size == 0 || !may_open_cursors_ || box.fenced != nullptr) return;
    const std::size_t slot = cursors().slot_of(peer.id);
    if (cursor_owners_[slot].peer != nullptr) close_cursor(*cursor_owners_[slot].peer);
    const std::size_t stride = padded(box.run.size);
    const std::span<std::byte> spare = spare_room(peer);
    const std::size_t room =
        std::min<std::size_t>(spare.size() / stride, wire::RecordHeader::max_count(box.run.size) - box.run.count);
    const std::uint64_t subject = cursor_subject(item.kind, item.own_subject.value_or(item.subject));
    Cursor& cursor = cursors_[slot];
    cursor.peer = peer.id;
    cursor.key.store(cursor_key(subject, box.run.size), std::memory_order_relaxed);
    cursor.next.store(spare.data(), std::memory_order_relaxed);
    cursor.end = spare.data() + room * stride;
    cursor_owners_[slot] = {&peer, item.run};
    box.cursor_exposed = true;
    ++open_cursors_;
}

void Outbox::close_cursor(PeerState& peer, const std::byte* next) noexcept {
    auto& box = peer.outbox;
    const std::size_t slot = cursors().slot_of(peer.id);
    const auto appended = static_cast<std::uint32_t>(next - spare_room(peer).data());
    const std::uint32_t count = appended / static_cast<std::uint32_t>(padded(box.run.size));
    (box.backlog.empty() ? box.open_size : box.backlog.back()->size) += appended;
    box.run.count += count;
    wire::store(box.run_at, box.run.pack());

    const Item::Counters counters = std::exchange(cursor_owners_[slot], {}).counters;
    *counters.items += count;
    if (counters.bytes != nullptr) *counters.bytes += std::uint64_t{count} * box.run.size;
    cursors_[slot].key.store(0, std::memory_order_relaxed);
    box.cursor_exposed = false;
    --open_cursors_;
}

void Outbox::close_cursors() noexcept {
    for (auto owner = cursor_owners_.begin(); open_cursors_ != 0; ++owner) {
        if (owner->peer != nullptr) close_cursor(*owner->peer);
    }
}

bool Outbox::withdraw_cursors(void (*fence_all_threads)()) noexcept {
    for (std::size_t slot = 0; open_cursors_ != 0 && slot < cursors_.size(); ++slot) {
        if (cursor_owners_[slot].peer != nullptr) cursors_[slot].key.store(0, std::memory_order_relaxed);
    }
    if (open_cursors_ != 0) fence_all_threads();
    for (std::size_t slot = 0; open_cursors_ != 0; ++slot) {
        if (cursor_owners_[slot].peer == nullptr) continue;
        const std::byte* const next = cursors_[slot].next.load(std::memory_order_acquire);
        if (next == nullptr) return false;
        close_cursor(*cursor_owners_[slot].peer, next);
    }
    may_open_cursors_ = false;
    return true;
}

inline bool Outbox::send(SendFrame& frame, std::size_t size) {
    PeerState& peer = *frame.peer;
    frame.sequence = peer.out.sent;
    if (!link_.send(frame, wire::Lane::messages, size)) return false;
    peer.out.credit.spend(wire::blocks_for(size));
    ++peer.out.sent;
    ++frames_sent_;
    return true;
}

void Outbox::send_open(PeerState& peer) {
    auto& box = peer.outbox;
    close_cursor(peer);
    box.streaming = box.open_size > peer.path.body_limit / 2;
    if (send(*box.open, box.open_size)) {
        forget_open(peer);
    } else {
        move_open_to_backlog(peer);
    }
}

// A peer that is still connecting, or has stopped, must not keep a send frame from the others.
void Outbox::move_open_to_backlog(PeerState& peer) {
    auto& box = peer.outbox;
    if (box.open_size > peer.path.body_limit || !box.backlog.empty() ||
        !backlog_.admits(peer, Origin::program, stored_size(box.open_size)))
        return;
    backlog_.charge_frame(peer, stored_size(box.open_size));
    StoredFrame& stored = extend_backlog(peer);
    store_.append(stored, {box.open->body(), box.open_size});
    stored.awaited = box.open->awaited;
    link_.release(*box.open);
    forget_open(peer);
}

void Outbox::forget_open(PeerState& peer) noexcept {
    auto& box = peer.outbox;
    box.open = nullptr;
    if (box.backlog.empty()) box.run_at = nullptr;
    --frames_waiting_;
}

void Outbox::send_backlog(PeerState& peer) {
    auto& box = peer.outbox;
    close_cursor(peer);
    while (!box.backlog.empty()) {
        const StoredFrame& stored = *box.backlog.front();
        const std::uint32_t blocks = wire::blocks_for(stored.size);
        if (blocks > peer.out.available()) {
            if (!box.waiting_for_credit) ++statistics_.credit_waits;
            set_waiting_for_credit(peer, true);
            if (const std::uint64_t limit = peer.out.may_request_credit ? peer.out.credit.request(blocks) : 0) {
                control_.post(peer, wire::channel::credit_request, wire::channel::Total{limit});
            }
            return;
        }
        set_waiting_for_credit(peer, false);
        SendFrame* const frame = link_.acquire(peer, Priority::bulk, stored.awaited);
        if (frame != nullptr) {
            stored.copy_to(frame->body());
            if (stored.timed) frame->timed = timed_frames_.at(&stored);
        }
        if (frame == nullptr || !send(*frame, stored.size)) {
            if (frame != nullptr) link_.release(*frame);
            unsent_.add_once(peer);
            return;
        }
        drop_backlog_front(peer);
    }
}

void Outbox::set_waiting_for_credit(PeerState& peer, bool is_waiting) noexcept {
    if (std::exchange(peer.outbox.waiting_for_credit, is_waiting) != is_waiting)
        is_waiting ? ++waiting_for_credit_ : --waiting_for_credit_;
}

// If every frame left whenever the backlog was full, the average one would be half as full as the oldest.
void Outbox::push_oldest(Time now) {
    constexpr Time longest_delay(2'000'000);
    constexpr std::size_t least_frames = 64;
    constexpr std::size_t parts = 16;
    if (frames_waiting_ < least_frames || !backlog_.is_fuller_than(1, 2) || now - pushed_all_at_ >= longest_delay) {
        pushed_all_at_ = now;
        push();
        return;
    }
    const std::size_t wanted = backlog_.is_fuller_than(parts - 1, parts) ? frames_waiting_ / parts : 0;
    for (std::size_t count = waiting_for_credit_; count < wanted && !packing_.empty(); ++count)
        unsent_.push_back(packing_.front());
    push_unsent();
}

void Outbox::push_unsent() {
    unsent_.drain([&](PeerState& peer) {
        if (peer.outbox.open != nullptr) send_open(peer);
        if (peer.outbox.open != nullptr) {
            unsent_.add_once(peer);
        } else {
            send_backlog(peer);
        }
    });
}

void Outbox::request_acks() {
    unacknowledged_.drain([&](PeerState& peer) {
        if (request_ack(peer)) unacknowledged_.push_back(peer);
    });
}

bool Outbox::request_ack(PeerState& peer) {
    const std::uint64_t target = frames_accepted(peer);
    if (peer.out.acknowledged == target) return false;
    if (std::exchange(peer.outbox.flush_target, target) != target)
        control_.post(peer, wire::channel::ack_request, wire::channel::Total{target});
    return true;
}

bool Outbox::is_acknowledged() noexcept {
    while (!unacknowledged_.empty()) {
        const PeerState& peer = unacknowledged_.front();
        if (peer.out.acknowledged != peer.out.sent || !empty()) return false;
        unacknowledged_.pop_front();
    }
    return empty();
}

bool Outbox::has_requested_acks() const noexcept {
    return !unacknowledged_.any_of(
        [](const PeerState& peer) { return peer.out.acknowledged < peer.outbox.flush_target; });
}

bool Outbox::on_peer_failure(PeerState& peer) {
    close_cursor(peer);
    if (peer.outbox.open != nullptr) send_open(peer);  // the link drops it
    for (; !peer.outbox.backlog.empty(); ++peer.out.sent) drop_backlog_front(peer);
    set_waiting_for_credit(peer, false);
    return std::exchange(peer.out.acknowledged, peer.out.sent) == peer.out.sent;
}

}  // namespace weft::detail
