#pragma once

#include "base/linked_list.hpp"
#include "base/list.hpp"
#include "base/pages.hpp"
#include "engine/channel/observer.hpp"
#include "engine/core/backlog.hpp"
#include "engine/core/op.hpp"
#include "engine/core/peer_table.hpp"
#include "engine/core/timestamps.hpp"
#include "transport/transport.hpp"
#include "wire/frame.hpp"

#include <weft/statistics.hpp>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <unordered_map>

namespace weft::detail {

class Link;

/// Bulk frames share the pool fairly among the peers. A few are kept back for control frames. These are not the
/// lanes: a stream of data on the control lane is bulk too.
enum class Priority : std::uint8_t { bulk, control };

/// A registered buffer for one outgoing frame.
struct SendFrame final : TransportRequest {
    SendFrame(Link& owner, std::byte* start, const Registration* registration) noexcept : link(&owner), memory(start) {
        outgoing.registration = registration;
    }
    void on_end(const Status& status) override;

    [[nodiscard]] std::size_t body_limit() const noexcept {
        return pool == Pool::large ? peer->path.large_body_limit : peer->path.body_limit;
    }
    [[nodiscard]] std::byte* body() const noexcept { return memory + sizeof(wire::FrameHeader); }

    Link* link;
    std::byte* memory;
    PeerState* peer = nullptr;
    Priority priority = Priority::bulk;
    enum class Pool : std::uint8_t { usual, large, own } pool = Pool::usual;  // own: see `feed_starved`
    bool awaited = false;  // see wire::ControlFlags; such a frame is never injected, since that hides when it leaves
    std::uint64_t sequence = 0;  // on the message lane
    OutgoingFrame outgoing;
    OpId timed = 0;  // the operation that wants the two times below, if any
    Timestamp start;
    std::optional<Time> acknowledged;
    SendFrame* next = nullptr;
};

/// The lowest part of the channel. It owns the pool of send frames, writes each frame's header with an acknowledgement
/// for the opposite direction, and posts the frame to the transport.
class Link {
public:
    Link(Transport& transport, const Limits& limits, PeerTable& peers, const Backlog& backlog, Statistics& statistics);

    /// Null if the peer holds its share of the pool.
    [[gnu::always_inline]] SendFrame* acquire(PeerState& peer, Priority priority, bool awaited = false) {
        // With no frame in use, every peer is within its share.
        const bool is_only_frame = used_ == 0 && frames_held(peer, priority) == 0;
        if (!is_only_frame && !has_share(peer, priority)) [[unlikely]] {
            return acquire_beyond_share(peer, priority, awaited);
        }
        ++used_;
        return &hand_out(free_.pop_front(), peer, priority, awaited);
    }
    /// A frame with room for `Path::large_body_limit`. Null if none is free.
    SendFrame* acquire_large(PeerState& peer, bool awaited = false) noexcept;

    void release(SendFrame& frame) noexcept;

    /// Call on each tick. Peers that have stopped or failed may hold the whole pool, so a peer that has long been
    /// refused any frame gets one of its own.
    void feed_starved();
    [[nodiscard]] bool has_starved() const noexcept { return has_starved_; }

    /// Whether the provider still has an awaited frame of messages for the peer, with a lower number than `sequence`.
    [[nodiscard]] bool has_awaited_before(const PeerState& peer, std::uint64_t sequence) const noexcept;

    /// True if the frame is gone: sent, or lost with its peer. If not, it is still the caller's.
    bool send(SendFrame& frame, wire::Lane lane, std::size_t body_size);

    /// Sends one record with no item to a failed peer, to which `send` sends nothing. False if it must be tried again.
    bool send_to_failed(PeerState& peer, wire::Kind kind);

    /// Passes the frames that this worker has sent to itself to the listener, and returns how many.
    std::size_t deliver_loopback(TransportEvents& listener);
    [[nodiscard]] bool has_loopback() const noexcept { return !loopback_.empty(); }

    /// Stops waiting for the frames that the provider holds for a failed peer. It may never give them back.
    void on_peer_failure(PeerState& peer) noexcept;

    /// Whether the peer should be sent an acknowledgement even if there is nothing else to send.
    [[nodiscard]] static bool ack_is_due(const PeerState& peer) noexcept {
        const PeerState::Incoming& in = peer.in;
        return in.credit.grant_is_due() || in.received - in.acknowledged >= in.frame_window / 2U ||
               (in.acknowledged < in.ack_wanted_for && in.ack_wanted_for <= in.received);
    }
    [[nodiscard]] bool can_end_throttling(const PeerState& peer) const noexcept {
        return throttles(peer) && !is_congested_by(peer);
    }

    /// Visits each peer whose program was told to hold back its sends, and need no longer.
    template <class Visit>
    void for_each_relieved(Visit visit) {
        throttled_.drain([&](PeerState& peer) {
            if (peer.failed() || !throttles(peer)) return;
            throttled_.push_back(peer);
            if (!is_congested_by(peer)) visit(peer);
        });
    }
    [[nodiscard]] bool has_throttled() const noexcept { return !throttled_.empty(); }

    /// Counts the awaited frames that have not left, including those that still wait for a send frame.
    void count_awaited(PeerState& peer) noexcept {
        ++peer.link.awaited;
        ++awaited_;
    }
    void uncount_awaited(PeerState& peer) noexcept {
        --peer.link.awaited;
        --awaited_;
    }
    [[nodiscard]] bool has_awaited() const noexcept { return awaited_ != 0; }

    Observer* observer = nullptr;
    Stamper* stamper = nullptr;
    std::function<void(OpId timed, const SendTimestamps& stamps, const Status& status)> on_timed_frame;

private:
    friend struct SendFrame;

    static constexpr std::size_t kept_for_control = 2;

    struct OwnFrame {
        std::optional<Pages> pages;
        std::unique_ptr<Registration> registration;
        SendFrame* frame = nullptr;
    };

    SendFrame& hand_out(SendFrame& frame, PeerState& peer, Priority priority, bool awaited) noexcept {
        ++frames_held(peer, priority);
        peer.link.starved[static_cast<std::size_t>(priority)] = 0;
        frame.peer = &peer;
        frame.priority = priority;
        frame.awaited = awaited;
        frame.timed = 0;
        frame.sequence = std::numeric_limits<std::uint64_t>::max();
        if (awaited) count_awaited(peer);
        return frame;
    }
    SendFrame* acquire_beyond_share(PeerState& peer, Priority priority, bool awaited);
    SendFrame* take_own_frame(PeerState& peer, Priority priority) noexcept;
    void add_own_frame(const PeerState& peer);

    // A local peer keeps its frames for as long as it does not poll. So local peers leave half of the pool for each
    // other's first frames, and an eighth for other hosts.
    [[nodiscard]] bool has_share(const PeerState& peer, Priority priority) const noexcept {
        if (priority == Priority::control) return peer.link.control_frames < kept_for_control && used_ < size_;
        const std::size_t held = peer.link.bulk_frames;
        const std::size_t kept = peer.path.local ? size_ >> (held == 0 ? 3U : 1U) : 0;
        return under_share(held, used_, size_ - std::max(kept, kept_for_control), peer.path.local ? 3 : 5);
    }

    static std::uint32_t& frames_held(PeerState& peer, Priority priority) noexcept {
        return priority == Priority::bulk ? peer.link.bulk_frames : peer.link.control_frames;
    }
    [[nodiscard]] static bool throttles(const PeerState& peer) noexcept {
        return peer.in.program_limit < peer.in.credit.granted();
    }
    [[nodiscard]] bool is_congested_by(const PeerState& peer) const noexcept {
        constexpr std::uint32_t most_replies_waiting = 2;
        return peer.outbox.backlog_frames > most_replies_waiting || backlog_.congests_peers();
    }

    [[nodiscard]] std::uint64_t program_limit_for(const PeerState& peer) const noexcept;
    void write_header(SendFrame& frame, wire::Lane lane, std::size_t body_size, std::uint64_t program_limit) const;
    void start_timing(SendFrame& frame) const noexcept;
    void end_timing(const SendFrame& frame, const Status& status) const;
    void end(SendFrame& frame, const Status& status);

    Transport& transport_;
    PeerTable& peers_;
    const Backlog& backlog_;
    Statistics& statistics_;
    bool has_cq_data_;
    bool has_starved_ = false;
    std::size_t frame_limit_;
    std::optional<Pages> pages_;  // unless the transport has memory for the frames
    std::unique_ptr<Registration> registration_;
    std::deque<SendFrame> frames_;
    List<SendFrame> free_;
    List<SendFrame> free_large_;
    std::unordered_map<PeerIndex, OwnFrame> own_frames_;
    std::size_t size_;
    std::size_t used_ = 0;
    std::size_t awaited_ = 0;
    List<SendFrame> loopback_;
    LinkedList<PeerState, PeerLists::Throttled> throttled_;
};

}  // namespace weft::detail
