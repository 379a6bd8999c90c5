#pragma once

#include "base/list.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "protocol/budget.hpp"
#include "protocol/faults.hpp"
#include "protocol/frame_store.hpp"
#include "protocol/groups.hpp"
#include "protocol/ledger.hpp"
#include "protocol/limits.hpp"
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
            budget->give_back(bytes);
        }
        BacklogBudget* budget;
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

    /// Null if the peer is not a member, and then `no_member` says why.
    PeerState* find_member(const Roster& group, Peer peer) {
        PeerState* const state = peers.find(peer);
        return group.id == 0 || (state != nullptr && group.index_of(state->index)) ? state : nullptr;
    }
    Status no_member(Peer peer);

    /// Whether an operation's state fits, with a block for its record.
    [[nodiscard]] bool has_room(const PeerState& peer, Origin origin, std::size_t bytes) const noexcept {
        const std::size_t with_record = bytes + FrameStore::block_footprint;
        return peer.charged + with_record <= backlog.share_of_peer(origin) && backlog.admits(origin, with_record);
    }

    /// A failure if an operation that copies `size` bytes, and takes `bytes` in all, would never have room.
    Status check_copy(std::size_t size, std::size_t bytes, Origin origin) const;

    /// State that grows with a list or a type of the caller's is charged no more than this, so that any will do.
    [[nodiscard]] std::size_t capped(std::size_t bytes) const noexcept {
        return std::min(bytes, backlog.share_of_peer(Origin::outside) / 2);
    }

    [[nodiscard]] Charge charge(PeerState& peer, std::size_t bytes) noexcept {
        peer.charged += bytes;
        backlog.take(bytes);
        return {&peer, Refund{&backlog, bytes}};
    }

    /// Only marks the peer, so any part may call it at any point. The engine ends its operations later in the turn.
    void fail_peer(PeerState& peer, std::string_view reason);

    template <class... Pieces>
    void malformed(const PeerState& peer, const Pieces&... what) {
        faults.report(failure(Code::protocol_error, "malformed frame from ", name_of(peer.id), ": ", what...));
    }

    /// Empty if the provider refuses, as it does at the limit on locked memory. The data can still go in frames.
    std::optional<std::unique_ptr<Registration>> try_register(Bytes memory, Access access);

    Transport& transport;
    Limits limits;
    PeerTable peers;
    Groups groups;
    FrameStore store;
    BacklogBudget backlog;
    Ledger ledger;
    Log log;
    Stage stage = Stage::open;
    bool warned_of_registration = false;
    Faults faults;
    Statistics statistics;
    List<PeerState, &PeerState::next_failed> newly_failed;
};

}  // namespace weft::detail
