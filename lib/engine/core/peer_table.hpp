#pragma once

#include "base/linked_list.hpp"
#include "base/sparse_table.hpp"
#include "base/text.hpp"
#include "engine/core/backlog.hpp"
#include "engine/core/endpoint_info.hpp"
#include "engine/core/error_queue.hpp"
#include "engine/core/groups.hpp"
#include "engine/core/peer_state.hpp"
#include "transport/transport.hpp"

#include <weft/peer.hpp>
#include <weft/status.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace weft::detail {

/// Names a worker of any job: the job's id, and the worker's `Peer` within that job.
using GlobalId = std::pair<std::uint64_t, Peer>;

/// A worker's place in its job.
struct JobLayout {
    PeerIndex self = 0;
    std::uint16_t workers_per_rank = 1;
    std::span<const EndpointInfo> endpoints;
    std::uint32_t workers_per_host = 1;  // each block of so many workers is on one host; all of them agree on it
};

/// How far a worker has come in closing.
enum class Stage : std::uint8_t { open, closing, shutdown_handshake, shut_down };

/// What the program is doing with a worker during a turn: nothing, making progress, or waiting with no timeout.
enum class Presence : std::uint8_t { absent, polling, waiting };

/// A worker's peers, and whether operations may be posted to them. The workers of the job come first, and the state of
/// each is made when it is first used. Dynamic peers, which are connected from outside the job, have the slots after.
///
/// The functions that concern only the job's layout read nothing that changes, and need no lock.
class PeerTable {
public:
    PeerTable(const JobLayout& job, const Transport& transport, const Limits& limits, ErrorQueue& errors);

    // The job's layout -----------------------------------------------------------------------------------------------

    [[nodiscard]] GlobalId global_id() const noexcept { return {endpoints_.job(), peer_at(self_)}; }
    [[nodiscard]] PeerIndex self() const noexcept { return self_; }
    [[nodiscard]] std::uint32_t size() const noexcept { return endpoints_.size(); }
    [[nodiscard]] std::uint16_t workers_per_rank() const noexcept { return workers_per_rank_; }
    [[nodiscard]] std::uint32_t workers_per_host() const noexcept { return workers_per_host_; }
    [[nodiscard]] Peer peer_at(PeerIndex index) const noexcept {
        return {Rank(index / workers_per_rank_), static_cast<std::uint16_t>(index % workers_per_rank_)};
    }
    [[nodiscard]] std::optional<PeerIndex> index_of(Peer peer) const noexcept {
        const std::uint64_t index = std::uint64_t{peer.rank().value()} * workers_per_rank_ + peer.worker();
        if (peer.worker() >= workers_per_rank_ || index >= size()) return std::nullopt;
        return static_cast<PeerIndex>(index);
    }

    // Finding a peer -------------------------------------------------------------------------------------------------

    [[gnu::always_inline]] PeerState& at(PeerIndex index) {
        PeerState* const state = states_.find(index);
        if (state == nullptr) [[unlikely]] {
            return create(index);
        }
        return *state;
    }

    /// Null if the peer has never been used.
    [[nodiscard]] const PeerState* find_used(PeerIndex index) noexcept { return states_.find(index); }
    /// These are null if there is no such peer, or it is not in the group. `not_found` then says why.
    [[gnu::always_inline]] PeerState* find(Peer peer) {
        const std::optional<PeerIndex> index = index_of(peer);
        if (!index) [[unlikely]] {
            return find_dynamic(peer);
        }
        return &at(*index);
    }
    [[gnu::always_inline]] PeerState* find(const RankMap& group, Peer peer) {
        PeerState* const state = find(peer);
        if (group.id == 0) [[likely]] {
            return state;
        }
        return state != nullptr && group.index_of(state->index) ? state : nullptr;
    }
    PeerState* find(const GlobalId& id);
    Status not_found(Peer peer) const;
    [[nodiscard]] GlobalId global_id_of(const PeerState& peer) const;

    /// Null unless `token` is the one that the peer with the index `source` would send. A stranger creates no state.
    PeerState* authenticate(std::uint32_t source, std::uint64_t token) {
        PeerState* const state = states_.find(source);
        if (state == nullptr) [[unlikely]] {
            return authenticate_first(source, token);
        }
        return token == state->token_in ? state : nullptr;
    }

    template <class Visit>
    void for_each_used(Visit visit) {
        states_.for_each(visit);
    }

    /// The workers of the job that have been used for the first time since the last call.
    [[nodiscard]] std::vector<PeerIndex> take_newly_used() noexcept { return std::exchange(newly_used_, {}); }

    // Posting --------------------------------------------------------------------------------------------------------

    /// Done if the worker still accepts operations. Handlers may post for longer than the program.
    Status check_open(Origin origin) const {
        if (stage <= (origin == Origin::program ? Stage::open : Stage::closing)) [[likely]] {
            return {};
        }
        return failure(Code::closed, "cannot post: the runtime is closing or closed");
    }

    /// Done if an operation may be posted to `peer`, which is what `find` gave for `destination`.
    Status check_post(const PeerState* peer, Peer destination, Origin origin) const {
        return is_open(peer) ? Status() : check_post_slowly(peer, destination, origin);
    }
    [[nodiscard]] bool is_open(const PeerState* peer) const noexcept {
        return peer != nullptr && stage == Stage::open && !peer->failed() && peer->openness == Openness::open;
    }

    // Failure --------------------------------------------------------------------------------------------------------

    /// These only mark the peer, so they are safe to call at any point. The engine cleans up later in the same turn.
    void fail(PeerState& peer, std::string_view reason);
    void end(PeerState& peer, Status status);

    /// Reports a protocol error. A dynamic peer is failed for it, since its errors could crowd out all others.
    template <class... Pieces>
    [[gnu::cold, gnu::noinline]] void malformed(PeerState& peer, const Pieces&... what) {
        const Status status = failure(Code::protocol_error, "malformed frame from ", name_of(peer.id), ": ", what...);
        peer.is_dynamic() ? fail(peer, status.message()) : errors_.report(status);
    }

    [[nodiscard]] LinkedList<PeerState, PeerLists::Failed>& newly_failed() noexcept { return newly_failed_; }
    [[nodiscard]] bool has_newly_failed() const noexcept { return !newly_failed_.empty(); }

    // Dynamic peers --------------------------------------------------------------------------------------------------

    /// The `Peer` of a runtime's connection with this serial number.
    static Peer dynamic_peer(std::uint64_t serial) noexcept;

    /// The transport must know the slot already.
    PeerState& add_dynamic(PeerIndex slot, Peer id, const EndpointInfo& ours, const EndpointInfo& theirs,
                           Peer in_its_job);
    void remove_dynamic(const PeerState& peer) noexcept;
    [[nodiscard]] PeerState* in_slot(PeerIndex slot) noexcept;
    [[nodiscard]] bool has_dynamic() const noexcept { return !slots_.empty(); }
    [[nodiscard]] bool ever_had_dynamic() const noexcept { return ever_had_dynamic_; }

    Stage stage = Stage::open;
    Presence presence = Presence::absent;
    bool has_closing_peers = false;  // see `Shutdown`
    std::optional<Peer> handling;    // the sender of the message whose handler is running

private:
    PeerState& create(PeerIndex index);
    [[nodiscard]] Path path_to(PeerIndex index, const ReceiveLimits& theirs) const noexcept;
    PeerState* authenticate_first(std::uint32_t source, std::uint64_t token);
    Status check_post_slowly(const PeerState* peer, Peer destination, Origin origin) const;
    [[nodiscard]] PeerState* find_dynamic(Peer peer) const noexcept;

    const Transport& transport_;
    const Limits& limits_;
    ErrorQueue& errors_;
    PeerIndex self_;
    std::uint16_t workers_per_rank_;
    bool ever_had_dynamic_ = false;
    std::uint32_t workers_per_host_;
    JobEndpoints endpoints_;
    SparseTable<PeerState> states_;
    LinkedList<PeerState, PeerLists::Failed> newly_failed_;
    std::vector<PeerIndex> newly_used_;
    std::unordered_map<Peer, PeerState*> dynamic_;
    std::multimap<GlobalId, PeerState*> dynamic_by_global_id_;
    std::unordered_map<PeerIndex, decltype(dynamic_by_global_id_)::iterator> slots_;
};

}  // namespace weft::detail
