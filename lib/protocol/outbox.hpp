#pragma once

#include "base/list.hpp"
#include "protocol/context.hpp"
#include "protocol/control.hpp"
#include "protocol/link.hpp"
#include "wire/items.hpp"

#include <weft/detail/cursor.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>

namespace weft::detail {

/// One item for the message lane: `head`, then `parts`.
struct Item {
    wire::Kind kind = wire::Kind::run;
    std::uint32_t subject = 0;
    Bytes head = {};
    Parts parts = {};
    std::size_t size = 0;  // of them all
    bool more = false;     // another item follows in the same call, and should share the frame

    template <wire::Plain Head>
    static Item of(wire::Kind kind, std::uint32_t subject, const Head& head, Parts parts = {}) noexcept {
        Item item{kind, subject, wire::bytes_of(head), parts, sizeof(Head)};
        for (const Bytes part : parts) item.size += part.size();
        return item;
    }
};

/// The subject of a cursor for `changes`, which inline code can never name.
constexpr std::uint64_t changes_subject(std::uint32_t subject) noexcept {
    return std::uint64_t{1} << 32U | subject;
}

/// The sending half of the message lane. The first message of a burst leaves at once, and those that follow are
/// packed into the peer's open frame. What has no credit or no frame is packed the same way into its backlog.
class Outbox {
public:
    Outbox(Context& context, Link& link, Control& control) noexcept
        : context_(context), link_(link), control_(control) {}

    /// While it lives, the next item that is accepted gets a frame to itself, which is timed for `timed_send`.
    class Isolation {
    public:
        Isolation(Outbox& outbox, std::uint64_t timed_send) noexcept : outbox_(outbox), timed_send_(timed_send) {
            outbox.isolation_ = this;
        }
        ~Isolation() { outbox_.isolation_ = nullptr; }
        Isolation(const Isolation&) = delete;
        Isolation& operator=(const Isolation&) = delete;

        /// The item's kind, if there has been one.
        [[nodiscard]] std::optional<wire::Kind> record() const noexcept { return record_; }

    private:
        friend class Outbox;
        Outbox& outbox_;
        std::uint64_t timed_send_;
        std::optional<wire::Kind> record_;
    };

    /// False if the item is not accepted now. One of weft's own always is, and is dropped if it can no longer go.
    bool post(PeerState& peer, const Item& item, Origin origin);

    /// Sends a message that begins a burst, if nothing is in its way. It does what `post` would, with less work.
    bool post_first(PeerState& peer, std::uint32_t subject, Bytes payload);

    /// Whether an operation may begin that will post its items as `Origin::own`.
    [[nodiscard]] bool lets_begin(const PeerState& peer, Origin origin) const noexcept {
        return origin != Origin::outside || (!holds_back(peer) && wants_more(peer));
    }

    /// Whether one with many items should post the next now, so that they do not pile up in the backlog.
    [[nodiscard]] static bool wants_more(const PeerState& peer) noexcept { return peer.outbox.backlog_frames <= 1; }

    /// Sends open frames and backlogs, as far as credit allows.
    void push();

    /// Lets the next message to each peer leave at once.
    void end_burst() noexcept { ++burst_; }

    /// Call when a receipt has come from the peer.
    void resume(PeerState& peer) noexcept {
        if (!peer.outbox.backlog.empty()) unsent_.add_once(peer);
    }

    /// Asks every peer to confirm what has been accepted for it so far.
    void begin_flush();
    Status flush_status() const noexcept;

    /// The failure of a peer that had not confirmed everything, once.
    Status take_loss() noexcept { return std::exchange(loss_, {}); }

    void abandon(PeerState& peer);

    /// Counts the messages that inline code has appended.
    void settle_cursor(PeerState& peer) noexcept;
    void settle_cursors() noexcept;
    [[nodiscard]] CursorTable& cursors() noexcept { return cursors_; }

    /// Whether `push` has something to try. Frames that wait for credit do not count.
    [[nodiscard]] bool has_unsent() const noexcept { return !unsent_.empty(); }
    [[nodiscard]] bool empty() const noexcept { return frames_waiting_ == 0; }
    [[nodiscard]] std::uint64_t frames_sent() const noexcept { return frames_sent_; }

private:
    [[nodiscard]] bool holds_back(const PeerState& peer) const noexcept {
        return context_.backlog.congested() || peer.send_credit.throttled();
    }
    bool post_alone(PeerState& peer, const Item& item, Origin origin);
    bool make_room(PeerState& peer, const Item& item);
    bool enqueue(PeerState& peer, const Item& item, Origin origin);
    void expose_cursor(PeerState& peer) noexcept;
    void send_open(PeerState& peer);
    void shelve_open(PeerState& peer);
    void forget_open(PeerState& peer) noexcept;
    void send_backlog(PeerState& peer);
    void set_stalled(PeerState& peer, bool stalled);
    bool send(SendFrame& frame, std::size_t size);
    StoredFrame& extend_backlog(PeerState& peer);
    void drop_backlog_front(PeerState& peer) noexcept;

    Context& context_;
    Link& link_;
    Control& control_;
    CursorTable cursors_{};
    std::array<PeerState*, std::tuple_size_v<CursorTable>> cursor_owners_{};
    List<PeerState, &PeerState::next_unsent> unsent_;
    List<PeerState, &PeerState::next_unconfirmed> unconfirmed_;
    Isolation* isolation_ = nullptr;
    std::unordered_map<const StoredFrame*, std::uint64_t> timed_sends_;
    Status loss_;
    std::uint64_t burst_ = 1;
    std::size_t frames_waiting_ = 0;
    std::uint64_t frames_sent_ = 0;
};

}  // namespace weft::detail
