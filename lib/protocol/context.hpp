#pragma once

#include "base/list.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "protocol/arrival_time.hpp"
#include "protocol/budget.hpp"
#include "protocol/deadlines.hpp"
#include "protocol/faults.hpp"
#include "protocol/frame_store.hpp"
#include "protocol/groups.hpp"
#include "protocol/ledger.hpp"
#include "protocol/limits.hpp"
#include "protocol/observer.hpp"
#include "protocol/peer_table.hpp"
#include "transport/transport.hpp"

#include <weft/statistics.hpp>

#include <algorithm>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

namespace weft::detail {

enum class Stage : std::uint8_t { open, closing, parting, shut_down };

/// What the parts of one worker's protocol share.
struct Context {
    struct Refund {
        void operator()(PeerState* peer) const noexcept {
            peer->charged -= bytes;
            context->backlog_of(*peer).give_back(bytes);
            context->note_refund(*peer);
        }
        Context* context;
        std::size_t bytes;
    };
    /// An operation's part of the backlog's budget and of its peer's share, until this is destroyed.
    using Charge = std::unique_ptr<PeerState, Refund>;

    Context(Transport& worker_transport, const Limits& worker_limits, PeerTable job, Log worker_log);

    /// Done if operations may still be posted.
    Status check_open(Origin origin) const {
        if (stage <= (origin == Origin::outside ? Stage::open : Stage::closing)) [[likely]] {
            return {};
        }
        return failure(Code::closed, "cannot post: the runtime is closing or closed");
    }

    /// For a peer that is not open.
    [[nodiscard]] bool still_takes(const PeerState& peer, Origin origin) const noexcept {
        if (peer.openness == Openness::to_replies) return handling == peer.id;
        return peer.openness == Openness::to_handlers && origin != Origin::outside;
    }

    /// Null if the peer is not a member, and then `no_member` says why.
    PeerState* find_member(const Roster& group, Peer peer) {
        PeerState* const state = peers.find(peer);
        return group.id == 0 || (state != nullptr && group.index_of(state->index)) ? state : nullptr;
    }
    Status no_member(Peer peer);

    /// Whether an operation's state fits, with a block for its record.
    [[nodiscard]] bool has_room(const PeerState& peer, Origin origin, std::size_t bytes) const noexcept {
        const std::size_t with_record = bytes + FrameStore::block_footprint;
        return peer.charged + with_record <= share_of(peer, origin) && admits(peer, origin, with_record);
    }

    /// Whether the backlog takes `bytes` more for the peer. Connections have one of their own, of which each may take a
    /// quarter of what the others leave, or all of that for its first, so that clients that have stopped hold up
    /// neither the job nor the rest.
    [[nodiscard]] bool admits(const PeerState& peer, Origin origin, std::size_t bytes) const noexcept {
        if (!peer.id.is_connection()) return backlog.admits(origin, bytes);
        const std::size_t left = outside_backlog.free_beside(peer.charged);
        const std::size_t one_frame = 2 * limits.transport.frame_limit;  // with its overhead, and an operation's
        const std::size_t share = peer.charged == 0 ? left : left / 4;
        return origin == Origin::own || peer.charged + bytes <= std::max(share, one_frame);
    }

    /// Whether so much waits for a client that its own messages should not be handled yet. Only a server holds back, so
    /// the two cannot wait for each other.
    [[nodiscard]] bool holds_up(const PeerState& peer) const noexcept {
        constexpr std::uint32_t frames_piling_up = 4;
        return peer.id.is_connection() && !peer.outside.greets &&
               (peer.outbox.backlog_frames > frames_piling_up ||
                peer.charged > outside_backlog.free_beside(peer.charged) / 8);
    }
    void note_refund(const PeerState& peer) noexcept {
        if (peer.id.is_connection() && !peer.inbox.held.empty()) relieved = true;
    }

    /// For frames. Those of a connection count against its share, as its operations do.
    void take_backlog(PeerState& peer, std::size_t bytes) noexcept {
        backlog_of(peer).take(bytes);
        if (peer.id.is_connection()) peer.charged += bytes;
    }
    void give_back_backlog(PeerState& peer, std::size_t bytes) noexcept {
        backlog_of(peer).give_back(bytes);
        if (peer.id.is_connection()) peer.charged -= bytes;
        note_refund(peer);
    }
    [[nodiscard]] BacklogBudget& backlog_of(const PeerState& peer) noexcept {
        return peer.id.is_connection() ? outside_backlog : backlog;
    }
    [[nodiscard]] std::size_t share_of(const PeerState& peer, Origin origin) const noexcept {
        return backlog.share_of_peer(origin) / (peer.id.is_connection() && origin == Origin::handler ? 2 : 1);
    }

    /// A failure if an operation that copies `size` bytes, and takes `bytes` in all, would never have room.
    Status check_copy(const PeerState& peer, std::size_t size, std::size_t bytes, Origin origin) const;

    /// State that grows with a list or a type of the caller's is charged no more than this, so that any will do.
    [[nodiscard]] std::size_t capped(std::size_t bytes) const noexcept {
        return std::min(bytes, backlog.share_of_peer(Origin::outside) / 2);
    }

    [[nodiscard]] Charge charge(PeerState& peer, std::size_t bytes) noexcept {
        peer.charged += bytes;
        backlog_of(peer).take(bytes);
        return {&peer, Refund{this, bytes}};
    }

    /// Only marks the peer, so any part may call it at any point. The engine ends its operations later in the turn.
    void fail_peer(PeerState& peer, std::string_view reason);
    void end_peer(PeerState& peer, Status status);

    /// It ends a connection, which could otherwise crowd out all other errors.
    template <class... Pieces>
    [[gnu::cold, gnu::noinline]] void malformed(PeerState& peer, const Pieces&... what) {
        const Status status = failure(Code::protocol_error, "malformed frame from ", name_of(peer.id), ": ", what...);
        if (peer.id.is_connection()) {
            fail_peer(peer, status.message());
        } else {
            faults.report(status);
        }
    }

    /// A connection can end while its peer lives, and so can any peer fail by silence. Those get no RMA that would go
    /// on after the memory is the program's again.
    [[nodiscard]] bool has_rma_with(const PeerState& peer) const noexcept {
        const bool may_outlive_failure = peer.id.is_connection() || limits.silence_limit != Time();
        return transport.rma_limit(peer.index) != 0 &&
               (!may_outlive_failure || (transport.deregistering_stops_rma() && !transport.is_local(peer.index)));
    }

    /// Empty if the provider refuses, as it does at the limit on locked memory. The data can still go in frames.
    std::optional<std::unique_ptr<Registration>> try_register(Bytes memory, Access access,
                                                              const PeerState* for_peer = nullptr);

    /// Reads the clock, which there must be.
    [[nodiscard]] Timestamp stamp(Moment moment) const noexcept {
        return {transport.now(), clock.value_or(TimeSource::host), moment};
    }

    Transport& transport;
    Observer* observer = nullptr;
    std::optional<TimeSource> clock = transport.info().timestamps;
    ArrivalTime arrival;  // of the frame whose records are being served or handled
    Limits limits;
    PeerTable peers;
    Groups groups;
    FrameStore store;
    BacklogBudget backlog;
    BacklogBudget outside_backlog;
    Ledger ledger;
    Deadlines deadlines;
    Time now{};  // as the engine was last told
    Log log;
    Stage stage = Stage::open;
    std::optional<Peer> handling;  // whose message
    bool relieved = false;         // a record that was held up for its replies may go on
    bool warned_of_registration = false;
    Faults faults;
    Statistics statistics;
    List<PeerState, &PeerState::next_failed> newly_failed;
};

}  // namespace weft::detail
