#pragma once

#include "base/sparse_table.hpp"
#include "protocol/job_cards.hpp"
#include "protocol/peer_state.hpp"
#include "transport/transport.hpp"

#include <weft/peer.hpp>
#include <weft/status.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

namespace weft::detail {

/// A worker anywhere: its job, and its place there.
using Home = std::pair<std::uint64_t, Peer>;

/// The workers of a job, whose state is made when it is first used, and then the seats of those outside it. What
/// concerns only the job never changes, and needs no lock.
class PeerTable {
public:
    PeerTable(PeerIndex self, std::uint16_t workers_per_rank, std::span<const Card> cards);

    /// The peer of a runtime's connection with this number.
    static Peer connection(std::uint64_t serial) noexcept;

    [[nodiscard]] Home home() const noexcept { return {cards_.job(), peer_at(self_)}; }
    [[nodiscard]] PeerIndex self() const noexcept { return self_; }
    [[nodiscard]] std::uint32_t size() const noexcept { return cards_.size(); }
    [[nodiscard]] Peer peer_at(PeerIndex index) const noexcept {
        return {Rank(index / workers_per_rank_), static_cast<std::uint16_t>(index % workers_per_rank_)};
    }

    PeerState& at(PeerIndex index) {
        PeerState* const state = states_.find(index);
        return state != nullptr ? *state : create(index);
    }

    [[nodiscard]] std::optional<PeerIndex> index_of(Peer peer) const noexcept {
        const std::uint64_t index = std::uint64_t{peer.rank().value()} * workers_per_rank_ + peer.worker();
        if (peer.worker() >= workers_per_rank_ || index >= size()) return std::nullopt;
        return static_cast<PeerIndex>(index);
    }

    /// Null if there is no such peer, and then `no_such` says why.
    PeerState* find(Peer peer) {
        const std::optional<PeerIndex> index = index_of(peer);
        return index ? &at(*index) : find_seated(peer);
    }
    PeerState* find(const Home& home) {
        return home.first == cards_.job() ? find_member(home.second) : find_seated(home);
    }
    Status no_such(Peer peer) const;

    /// What fits a frame between any two workers of the job.
    [[nodiscard]] std::size_t least_body_limit() const noexcept;

    /// Null unless `token` is the one that the worker numbered `source` would send. Strangers make no state.
    PeerState* authenticate(std::uint32_t source, std::uint64_t token) {
        PeerState* const state = states_.find(source);
        if (state == nullptr) [[unlikely]] {
            return admit(source, token);
        }
        return token == state->token_in ? state : nullptr;
    }

    /// The workers of the job that have been used for the first time since the last call.
    [[nodiscard]] std::vector<PeerIndex> take_newly_used() noexcept { return std::exchange(newly_used_, {}); }
    [[nodiscard]] std::uint16_t workers_per_rank() const noexcept { return workers_per_rank_; }

    [[nodiscard]] bool has_seats() const noexcept { return has_seats_; }
    [[nodiscard]] bool has_seated() const noexcept { return !seats_.empty(); }
    PeerState& seat(PeerLife life, const Home& home);
    void unseat(const PeerState& peer) noexcept;
    [[nodiscard]] PeerState* seated_at(PeerIndex index) noexcept;

    template <class Visit>
    void for_each_used(Visit visit) {
        states_.for_each(visit);
    }

private:
    PeerState& create(PeerIndex index);
    PeerState* admit(std::uint32_t source, std::uint64_t token);
    PeerState* find_member(Peer peer) { return peer.is_connection() ? nullptr : find(peer); }
    [[nodiscard]] PeerState* find_seated(Peer peer) const noexcept;
    [[nodiscard]] PeerState* find_seated(const Home& home) const noexcept;

    PeerIndex self_;
    std::uint16_t workers_per_rank_;
    bool has_seats_ = false;
    JobCards cards_;
    SparseTable<PeerState> states_;
    std::vector<PeerIndex> newly_used_;
    std::unordered_map<Peer, PeerState*> seated_;
    std::multimap<Home, PeerState*> seated_by_home_;
    std::unordered_map<PeerIndex, decltype(seated_by_home_)::iterator> seats_;
};

}  // namespace weft::detail
