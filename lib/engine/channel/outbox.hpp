#pragma once

#include "base/linked_list.hpp"
#include "engine/channel/control.hpp"
#include "engine/channel/link.hpp"
#include "engine/core/backlog.hpp"
#include "engine/core/block_store.hpp"
#include "engine/core/ops.hpp"
#include "engine/core/peer_table.hpp"
#include "wire/record.hpp"

#include <weft/detail/cursor.hpp>
#include <weft/statistics.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>

namespace weft::detail {

/// One item of a record for the message lane: `header`, then `parts`.
struct Item {
    /// The statistics to which items are added that inline code appends through a cursor.
    struct Counters {
        std::uint64_t* items = nullptr;
        std::uint64_t* bytes = nullptr;
    };

    template <wire::Plain Header>
    static Item of(wire::Kind kind, std::uint32_t subject, const Header& header, Parts parts = {}) noexcept {
        return {kind, subject, wire::bytes_of(header), parts, sizeof(Header) + total_size(parts)};
    }

    wire::Kind kind = 0;
    std::uint32_t subject = 0;
    Bytes header = {};
    Parts parts = {};
    std::size_t size = 0;     // of them all
    Counters run = {};        // if set, later items of the same kind, subject and size join its record
    bool more = false;        // another item follows in the same call, and should share the frame
    std::size_t reserve = 0;  // the backlog must have so much more room, for what will follow the item
    OpId timed = 0;           // if set, the item gets a frame of its own, whose times go to this operation
    bool awaited = false;     // a `Departures` operation waits for its frame
    bool passes_fences = false;
    std::optional<std::uint32_t> own_subject = {};  // for its cursor, if this worker has another id for the group
};

/// The subject of the cursor for a run of items. The inline send knows only the kind 0, of plain active messages.
constexpr std::uint64_t cursor_subject(wire::Kind kind, std::uint32_t subject) noexcept {
    return std::uint64_t{kind} << 32U | subject;
}

/// The sending half of the message lane. The first message of a burst leaves at once, and those that follow are packed
/// into the peer's open frame. A message that has no credit or no frame is packed in the same way into the backlog.
class Outbox {
public:
    Outbox(Link& link, Control& control, const PeerTable& peers, BlockStore& store, Backlog& backlog,
           Statistics& statistics, const Limits& limits)
        : link_(link),
          control_(control),
          peers_(peers),
          store_(store),
          backlog_(backlog),
          statistics_(statistics),
          aggregate_(limits.aggregate),
          cursors_(limits.cursors),
          cursor_owners_(limits.cursors) {}

    /// False if the item is not accepted now. An internal one always is, and is dropped if it can no longer be sent.
    bool post(PeerState& peer, const Item& item, Origin origin);

    /// The same for an item that is all of its operation. The caller then tells the completion. It changes the item,
    /// which must not be posted again: copying one that has just been written would stall the CPU.
    bool post(PeerState& peer, Item& item, const Post& call) {
        item.timed = call.timed_frame;
        item.reserve += Notifier::footprint(call.completion) + (item.awaited ? Ops::footprint : 0);
        return (item.reserve == 0 || backlog_.has_room(peer, call.origin, item.reserve)) &&
               post(peer, item, call.origin);
    }

    /// The fast paths, for a record of the program's that fits a frame and is `header`, if any, and then `payload`. The
    /// first takes one that begins a burst, and the second one that fits the open frame. If they return false, they
    /// have done nothing.
    template <wire::Plain... Header>
    [[gnu::always_inline]] bool post_first(PeerState& peer, wire::Kind kind, std::uint32_t subject, Bytes payload,
                                           const Header&... header) {
        const auto& box = peer.outbox;
        const std::size_t size = wire::record_size((sizeof(Header) + ... + payload.size()));
        if ((box.burst == burst_ && aggregate_) || box.open != nullptr || !box.backlog.empty() || holds_back(peer) ||
            box.fenced != nullptr || box.open_batch != nullptr || wire::blocks_for(size) > peer.out.available())
            [[unlikely]] {
            return false;
        }
        SendFrame* const frame = link_.acquire(peer, Priority::bulk);
        if (frame == nullptr) return false;
        wire::store_record(frame->body(), kind, subject, payload, header...);
        send_first(*frame, size);
        return true;
    }
    template <wire::Plain Header>
    [[gnu::always_inline]] bool post_packed(PeerState& peer, wire::Kind kind, std::uint32_t subject, Bytes payload,
                                            const Header& header) noexcept {
        auto& box = peer.outbox;
        const std::size_t size = wire::record_size(sizeof(Header) + payload.size());
        if (box.open == nullptr || box.burst != burst_ || !aggregate_ || box.cursor_exposed || !box.backlog.empty() ||
            holds_back(peer) || box.fenced != nullptr || box.open_batch != nullptr ||
            box.open_size + size > box.open_room || is_worth_sending(peer, size)) {
            return false;
        }
        wire::store_record(box.open->body() + box.open_size, kind, subject, payload, header);
        box.open_size += static_cast<std::uint32_t>(size);
        box.run_at = nullptr;
        return true;
    }

    /// Whether an operation may begin that keeps `bytes` of the backlog. It then posts its items as internal.
    [[nodiscard]] bool admits(const PeerState& peer, Origin origin, std::size_t bytes) const noexcept {
        return accepts_sends(peer, origin) && backlog_.admits_operation(peer, origin, bytes);
    }
    /// False while the program must wait, because frames are queued for the peer or either end is congested.
    [[nodiscard]] bool accepts_sends(const PeerState& peer, Origin origin) const noexcept {
        return origin != Origin::program || (!holds_back(peer) && wants_more(peer));
    }

    /// Whether an operation with many items should post the next one now, so that they do not fill the backlog.
    [[nodiscard]] static bool wants_more(const PeerState& peer) noexcept { return peer.outbox.backlog_frames <= 1; }

    static void post_open_batch(const PeerState& peer) {
        if (peer.outbox.open_batch != nullptr) [[unlikely]] {
            peer.outbox.open_batch->resume();
        }
    }

    /// Whether a record of this size could leave without more credit.
    [[nodiscard]] bool has_credit_for(PeerState& peer, std::size_t size) {
        post_open_batch(peer);
        close_cursor(peer);
        const auto& box = peer.outbox;
        const std::size_t open = box.open != nullptr ? box.open_size : 0;
        return box.backlog.empty() && wire::blocks_for(open + size) <= peer.out.available();
    }

    /// The frames that have been sent to the peer, or wait for nothing but credit and the provider.
    [[nodiscard]] static std::uint64_t frames_accepted(const PeerState& peer) noexcept {
        return peer.out.sent + (peer.outbox.open != nullptr ? 1 : 0) + peer.outbox.backlog_frames;
    }

    /// Lets the frames that waited behind a fence follow the others, or drops them.
    void release(PeerState& peer, FrameQueue& fenced);
    void drop(PeerState& peer, FrameQueue& fenced) noexcept;

    /// Sends the open frames and the backlogs, as far as credit allows.
    void push() {
        while (!packing_.empty()) unsent_.push_back(packing_.front());
        push_unsent();
    }
    /// Sends the open frame of one peer.
    void push(PeerState& peer);
    /// The same as `push()` for a program that waits for room in the middle of a burst. If that burst is spread over so
    /// many peers that it fills the backlog, the younger frames go on growing, for a few milliseconds at most.
    void push_oldest(Time now);

    /// Lets the next message to each peer, or to one, leave at once.
    void end_burst() noexcept { ++burst_; }
    static void end_burst(PeerState& peer) noexcept { peer.outbox.burst = 0; }
    /// Whether the next message to the peer would be kept for packing.
    [[nodiscard]] bool is_packing(const PeerState& peer) const noexcept {
        return aggregate_ && peer.outbox.burst == burst_;
    }
    [[nodiscard]] std::uint64_t burst() const noexcept { return burst_; }

    /// Takes the acknowledgement that a frame from the peer carries.
    void on_ack(PeerState& peer, const wire::Ack& ack) noexcept {
        PeerState::Outgoing& out = peer.out;
        wire::advance(out.acknowledged, ack.received);
        out.acknowledged = std::min(out.acknowledged, out.sent);
        wire::advance(out.program_limit, ack.program_limit);
        std::uint64_t limit = out.credit.limit();
        wire::advance(limit, ack.limit);
        out.credit.on_grant(limit);
        if (peer.outbox.waiting_for_credit) unsent_.push_back(peer);
    }

    /// Asks every peer to acknowledge what has been accepted for it so far.
    void request_acks();
    /// The same for one peer. False if it has done so already.
    bool request_ack(PeerState& peer);
    [[nodiscard]] bool has_requested_acks() const noexcept;
    /// Whether every peer has done so already.
    [[nodiscard]] bool is_acknowledged() noexcept;

    /// Drops what waits for the peer. False if the peer had not acknowledged everything.
    bool on_peer_failure(PeerState& peer);

    /// Takes back a cursor, and counts the items that inline code has appended through it.
    void close_cursor(PeerState& peer) noexcept {
        if (peer.outbox.cursor_exposed)
            close_cursor(peer, cursors_[cursors().slot_of(peer.id)].next.load(std::memory_order_relaxed));
    }
    void close_cursors() noexcept;

    /// The same from another thread than the one that may be appending: see `Cursor`. False if it met an append.
    /// Otherwise no cursor is opened until `allow_cursors`.
    bool withdraw_cursors(void (*fence_all_threads)()) noexcept;
    void allow_cursors() noexcept { may_open_cursors_ = true; }
    [[nodiscard]] CursorTable cursors() noexcept { return {cursors_.data(), cursors_.size() - 1}; }

    /// Whether `push` has something to try. Frames that wait for credit do not count.
    [[nodiscard]] bool has_unsent() const noexcept { return !unsent_.empty() || !packing_.empty(); }
    [[nodiscard]] bool empty() const noexcept { return frames_waiting_ == 0; }
    [[nodiscard]] std::uint64_t frames_sent() const noexcept { return frames_sent_; }

private:
    struct CursorOwner {
        PeerState* peer = nullptr;
        Item::Counters counters;
    };

    [[nodiscard]] bool holds_back(const PeerState& peer) const noexcept {
        return backlog_.congested() || peer.out.is_throttled();
    }
    // Within a host a frame costs little, and the receiver can copy one while the next is filled.
    [[nodiscard]] static bool is_worth_sending(const PeerState& peer, std::size_t more) noexcept {
        return peer.path.local && peer.outbox.open_size + more >= Path::least_local_fragment / 2;
    }
    void push_unsent();
    void set_waiting_for_credit(PeerState& peer, bool is_waiting) noexcept;
    void send_first(SendFrame& frame, std::size_t size);
    bool post_timed(PeerState& peer, const Item& item, Origin origin);
    bool post_fenced(PeerState& peer, const Item& item, Origin origin);
    void append_to_backlog(PeerState& peer, StoredFrame& frame);
    void destroy(PeerState& peer, StoredFrame& frame) noexcept;
    bool make_room(PeerState& peer, const Item& item);
    bool enqueue(PeerState& peer, const Item& item, Origin origin);
    void open_cursor(PeerState& peer, const Item& item) noexcept;
    void close_cursor(PeerState& peer, const std::byte* next) noexcept;
    void send_open(PeerState& peer);
    void move_open_to_backlog(PeerState& peer);
    void forget_open(PeerState& peer) noexcept;
    void send_backlog(PeerState& peer);
    bool send(SendFrame& frame, std::size_t size);
    StoredFrame& extend_backlog(PeerState& peer);
    void drop_backlog_front(PeerState& peer) noexcept;

    Link& link_;
    Control& control_;
    const PeerTable& peers_;
    BlockStore& store_;
    Backlog& backlog_;
    Statistics& statistics_;
    bool aggregate_;  // whether messages are packed: WEFT_AGGREGATE
    bool may_open_cursors_ = true;
    std::uint64_t burst_ = 1;  // the number of the present burst
    std::size_t frames_waiting_ = 0;
    std::uint64_t frames_sent_ = 0;
    std::size_t waiting_for_credit_ = 0;  // peers
    Time pushed_all_at_{};
    LinkedList<PeerState, PeerLists::Unsent> packing_;  // peers whose one frame can still grow, the oldest first
    LinkedList<PeerState, PeerLists::Unsent> unsent_;
    LinkedList<PeerState, PeerLists::Unacknowledged> unacknowledged_;
    std::unordered_map<const StoredFrame*, OpId> timed_frames_;
    std::vector<Cursor> cursors_;
    std::vector<CursorOwner> cursor_owners_;
    std::size_t open_cursors_ = 0;
};

}  // namespace weft::detail
