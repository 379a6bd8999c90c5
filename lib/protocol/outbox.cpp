#include "protocol/outbox.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weft::detail {
namespace {

constexpr std::size_t footprint(std::size_t bytes) noexcept {
    return wire::blocks_for(bytes) * FrameStore::block_footprint;
}

constexpr std::size_t record_size(const Item& item) noexcept {
    return wire::record_header_size + padded(item.size);
}

bool joins_run(const PeerState& peer, const Item& item) noexcept {
    const auto& box = peer.outbox;
    return box.run_at != nullptr && box.run.kind == item.kind && box.run.subject == item.subject &&
           box.run.size == item.size && box.run.count < wire::RecordHeader::max_count;
}

/// The bytes that the item adds to the frame that is being packed.
std::size_t growth(const PeerState& peer, const Item& item) noexcept {
    return joins_run(peer, item) ? padded(item.size) : record_size(item);
}

/// Where the frame that is being packed can grow without taking more credit or budget.
std::span<std::byte> spare_room(const PeerState& peer) noexcept {
    const auto& box = peer.outbox;
    if (box.backlog.empty()) {
        if (box.open == nullptr) return {};
        return {box.open->body() + box.open_size, box.open_room - box.open_size};
    }
    const std::span<std::byte> spare = FrameStore::spare(*box.backlog.back());
    return spare.first(std::min<std::size_t>(spare.size(), peer.body_limit - box.backlog.back()->size));
}

/// `write(bytes)` appends to a frame. For a header, it returns where that lies.
template <class Write>
void pack(PeerState& peer, const Item& item, Write write) {
    auto& box = peer.outbox;
    if (joins_run(peer, item)) {
        ++box.run.count;
        wire::store(box.run_at, box.run.pack());
    } else {
        box.run = {.kind = item.kind, .subject = item.subject, .size = static_cast<std::uint32_t>(item.size)};
        std::byte* const header = write(wire::bytes_of(box.run.pack()));
        box.run_at = item.kind == wire::Kind::run || item.kind == wire::Kind::changes ? header : nullptr;
    }
    constexpr std::array<std::byte, payload_alignment> zeros{};
    if (!item.head.empty()) write(item.head);
    for (const Bytes part : item.parts) {
        if (!part.empty()) write(part);
    }
    if (padded(item.size) != item.size) write(Bytes(zeros).first(padded(item.size) - item.size));
}

}  // namespace

bool Outbox::post(PeerState& peer, const Item& item, Origin origin) {
    auto& box = peer.outbox;
    if (origin == Origin::own && (peer.failed() || context_.stage >= Stage::parting)) return true;
    settle_cursor(peer);
    if (origin == Origin::outside && holds_back(peer)) return false;
    unconfirmed_.add_once(peer);
    if (isolation_ != nullptr) [[unlikely]] {
        return post_alone(peer, item, origin);
    }
    if (!make_room(peer, item)) {
        if (!enqueue(peer, item, origin)) return false;
        if (context_.limits.aggregate) expose_cursor(peer);
        return true;
    }

    pack(peer, item, [&](Bytes bytes) {
        std::byte* const at = box.open->body() + box.open_size;
        std::memcpy(at, bytes.data(), bytes.size());
        box.open_size += static_cast<std::uint32_t>(bytes.size());
        return at;
    });
    if ((box.burst != burst_ && !item.more) || !context_.limits.aggregate ||
        box.open_room - box.open_size < padded(item.size)) {
        box.burst = burst_;
        send_open(peer);
        if (box.open == nullptr && box.backlog.empty()) return true;
    } else {
        expose_cursor(peer);
    }
    unsent_.add_once(peer);
    return true;
}

bool Outbox::post_first(PeerState& peer, std::uint32_t subject, Bytes payload) {
    auto& box = peer.outbox;
    const std::size_t size = wire::record_header_size + padded(payload.size());
    if ((box.burst == burst_ && context_.limits.aggregate) || box.open != nullptr || !box.backlog.empty() ||
        holds_back(peer) || payload.size() > wire::eager_limit(peer.body_limit) ||
        wire::blocks_for(size) > peer.send_credit.available()) [[unlikely]] {
        return false;
    }
    SendFrame* const frame = link_.acquire(peer, Priority::bulk);
    if (frame == nullptr) return false;
    std::byte* const body = frame->body();
    wire::store(body + size - payload_alignment, std::uint64_t{0});
    wire::store(body,
                wire::RecordHeader{.subject = subject, .size = static_cast<std::uint32_t>(payload.size())}.pack());
    if (payload.size() == payload_alignment) {
        std::memcpy(body + wire::record_header_size, payload.data(), payload_alignment);
    } else {
        std::ranges::copy(payload, body + wire::record_header_size);
    }
    box.burst = burst_;
    unconfirmed_.add_once(peer);
    if (!send(*frame, size)) [[unlikely]] {
        box.open = frame;
        box.open_size = box.open_room = static_cast<std::uint32_t>(size);
        ++frames_waiting_;
        shelve_open(peer);
        unsent_.add_once(peer);
    }
    return true;
}

// It goes by way of the backlog, so that it waits for credit like any other.
bool Outbox::post_alone(PeerState& peer, const Item& item, Origin origin) {
    auto& box = peer.outbox;
    if (box.open != nullptr) send_open(peer);
    if (!enqueue(peer, item, origin)) return false;
    Isolation& isolation = *std::exchange(isolation_, nullptr);
    isolation.record_ = item.kind;
    box.backlog.back()->timed = true;
    timed_sends_.emplace(box.backlog.back(), isolation.timed_send_);
    if (box.open == nullptr) send_backlog(peer);
    return true;
}

bool Outbox::make_room(PeerState& peer, const Item& item) {
    auto& box = peer.outbox;
    if (!box.backlog.empty()) return false;
    if (box.open != nullptr) {
        if (context_.limits.aggregate && box.open_size + growth(peer, item) <= box.open_room) return true;
        send_open(peer);
        if (box.open != nullptr || !box.backlog.empty()) return false;
    }
    const std::size_t room = std::min<std::size_t>(peer.body_limit, peer.send_credit.available() * wire::block_size);
    if (room < record_size(item)) return false;
    box.open = link_.acquire(peer, Priority::bulk);
    if (box.open == nullptr) return false;
    box.open_size = 0;
    box.open_room = static_cast<std::uint32_t>(room);
    if (box.streaming && box.burst == burst_) link_.prepare_to_fill(*box.open, room);
    ++frames_waiting_;
    return true;
}

bool Outbox::enqueue(PeerState& peer, const Item& item, Origin origin) {
    auto& box = peer.outbox;
    unsent_.add_once(peer);
    StoredFrame* frame = box.backlog.back();
    const bool sealed = frame == nullptr || frame->timed || isolation_ != nullptr ||
                        (frame == box.backlog.front() && peer.send_credit.asked());
    const bool fits = !sealed && context_.limits.aggregate && frame->size + growth(peer, item) <= peer.body_limit;

    // From outside, one frame may wait for each peer: enough that a burst to many peers is not sent one round trip
    // at a time, and little enough that a peer that has stopped does not hold up the rest.
    if (origin == Origin::outside && box.backlog_frames > (fits ? 1U : 0U)) return false;
    const std::size_t cost =
        fits ? footprint(frame->size + growth(peer, item)) - footprint(frame->size) : footprint(record_size(item));
    if (!context_.admits(peer, origin, cost)) return false;

    context_.take_backlog(peer, cost);
    if (!fits) frame = &extend_backlog(peer);
    pack(peer, item, [&](Bytes bytes) {
        context_.store.append(*frame, bytes);
        return FrameStore::tail(*frame, bytes.size());
    });
    return true;
}

StoredFrame& Outbox::extend_backlog(PeerState& peer) {
    StoredFrame& frame = context_.store.create();
    peer.outbox.backlog.push_back(frame);
    if (peer.outbox.backlog_frames++ == 0 && context_.observer != nullptr) context_.observer->begin_stall(peer.id);
    peer.outbox.run_at = nullptr;
    ++frames_waiting_;
    return frame;
}

void Outbox::drop_backlog_front(PeerState& peer) noexcept {
    StoredFrame& frame = peer.outbox.backlog.pop_front();
    context_.give_back_backlog(peer, footprint(frame.size));
    if (frame.timed) timed_sends_.erase(&frame);
    context_.store.destroy(frame);
    --frames_waiting_;
    if (--peer.outbox.backlog_frames != 0) return;
    peer.outbox.run_at = nullptr;
    if (context_.observer != nullptr) context_.observer->end_stall(peer.id);
}

void Outbox::expose_cursor(PeerState& peer) noexcept {
    auto& box = peer.outbox;
    if (box.run_at == nullptr || box.run.size == 0) return;
    const std::size_t slot = cursor_slot(peer.id);
    if (cursor_owners_[slot] != nullptr) settle_cursor(*cursor_owners_[slot]);
    const std::size_t stride = padded(box.run.size);
    const std::span<std::byte> spare = spare_room(peer);
    const std::size_t room =
        std::min<std::size_t>(spare.size() / stride, wire::RecordHeader::max_count - box.run.count);
    std::byte* const next = spare.data();
    const std::uint64_t subject = box.run.kind == wire::Kind::run ? box.run.subject : changes_subject(box.run.subject);
    cursors_[slot] = {peer.id, cursor_key(subject, box.run.size), next, next + room * stride};
    cursor_owners_[slot] = &peer;
    box.cursor_exposed = true;
}

void Outbox::settle_cursor(PeerState& peer) noexcept {
    auto& box = peer.outbox;
    if (!box.cursor_exposed) return;
    const std::size_t slot = cursor_slot(peer.id);
    const auto appended = static_cast<std::uint32_t>(cursors_[slot].next - spare_room(peer).data());
    const std::uint32_t count = appended / static_cast<std::uint32_t>(padded(box.run.size));
    if (box.backlog.empty()) {
        box.open_size += appended;
    } else {
        box.backlog.back()->size = static_cast<std::uint16_t>(box.backlog.back()->size + appended);
    }
    box.run.count += count;
    wire::store(box.run_at, box.run.pack());
    if (box.run.kind == wire::Kind::run) {
        context_.statistics.messages_sent += count;
        context_.statistics.bytes_sent += std::uint64_t{count} * box.run.size;
    } else {
        context_.statistics.atomics += count;
    }
    cursors_[slot] = {};
    cursor_owners_[slot] = nullptr;
    box.cursor_exposed = false;
}

void Outbox::settle_cursors() noexcept {
    for (PeerState* const owner : cursor_owners_) {
        if (owner != nullptr) settle_cursor(*owner);
    }
}

inline bool Outbox::send(SendFrame& frame, std::size_t size) {
    PeerState& peer = *frame.peer;
    if (!link_.send(frame, wire::Lane::messages, size)) return false;
    peer.send_credit.spend(wire::blocks_for(size));
    ++frames_sent_;
    return true;
}

void Outbox::send_open(PeerState& peer) {
    auto& box = peer.outbox;
    settle_cursor(peer);
    box.streaming = box.open_size > peer.body_limit / 2;
    if (send(*box.open, box.open_size)) {
        forget_open(peer);
    } else {
        shelve_open(peer);
    }
}

// A peer that is still connecting, or has stopped, must not keep a send frame from the others.
void Outbox::shelve_open(PeerState& peer) {
    auto& box = peer.outbox;
    if (!box.backlog.empty() || !context_.admits(peer, Origin::outside, footprint(box.open_size))) return;
    context_.take_backlog(peer, footprint(box.open_size));
    context_.store.append(extend_backlog(peer), {box.open->body(), box.open_size});
    link_.release(*box.open);
    forget_open(peer);
}

void Outbox::forget_open(PeerState& peer) noexcept {
    auto& box = peer.outbox;
    box.open = nullptr;
    if (box.backlog.empty()) box.run_at = nullptr;
    --frames_waiting_;
}

void Outbox::set_stalled(PeerState& peer, bool stalled) {
    if (!std::exchange(peer.outbox.waiting_for_credit, stalled) && stalled) ++context_.statistics.credit_waits;
}

void Outbox::send_backlog(PeerState& peer) {
    auto& box = peer.outbox;
    settle_cursor(peer);
    while (!box.backlog.empty()) {
        const StoredFrame& stored = *box.backlog.front();
        const std::uint32_t blocks = wire::blocks_for(stored.size);
        if (blocks > peer.send_credit.available()) {
            set_stalled(peer, true);
            if (const std::uint64_t limit = peer.send_credit.ask_for(blocks)) {
                control_.post(peer, wire::Kind::want, wire::Limit{limit});
            }
            return;
        }
        set_stalled(peer, false);
        SendFrame* const frame = link_.acquire(peer, Priority::bulk);
        if (frame != nullptr) {
            link_.prepare_to_fill(*frame, stored.size);
            FrameStore::copy(stored, frame->body());
            if (stored.timed) frame->timed_send = timed_sends_.at(&stored);
        }
        if (frame == nullptr || !send(*frame, stored.size)) {
            if (frame != nullptr) link_.release(*frame);
            unsent_.add_once(peer);
            return;
        }
        drop_backlog_front(peer);
    }
}

void Outbox::push() {
    unsent_.drain([&](PeerState& peer) {
        if (peer.outbox.open != nullptr) send_open(peer);
        if (peer.outbox.open != nullptr) {
            unsent_.add_once(peer);
        } else {
            send_backlog(peer);
        }
    });
}

void Outbox::begin_flush() {
    unconfirmed_.drain([&](PeerState& peer) {
        auto& box = peer.outbox;
        const std::uint64_t target =
            peer.send_credit.frames_sent() + (box.open != nullptr ? 1 : 0) + box.backlog_frames;
        if (peer.send_credit.frames_received() == target) return;
        unconfirmed_.push_back(peer);
        if (std::exchange(box.flush_target, target) != target) {
            control_.post(peer, wire::Kind::confirm, wire::Confirm{target});
        }
    });
}

Status Outbox::flush_status() const noexcept {
    const PeerState* const peer = unconfirmed_.find([](const PeerState& candidate) {
        return candidate.send_credit.frames_received() < candidate.outbox.flush_target;
    });
    return peer == nullptr ? Code::done : Code::pending;  // a failed peer's frames are about to be written off
}

void Outbox::abandon(PeerState& peer) {
    // The link drops frames to a failed peer. The next flush reports their loss.
    settle_cursor(peer);
    if (peer.outbox.open != nullptr) send_open(peer);
    while (!peer.outbox.backlog.empty()) {
        peer.send_credit.spend(0);
        drop_backlog_front(peer);
    }
    set_stalled(peer, false);
    const bool had_all = peer.send_credit.write_off() && peer.tag_sends.waiting.empty();
    if (!had_all && !peer.outside.has_everything) loss_ = peer.failure;
}

}  // namespace weft::detail
