#include "protocol/peer_table.hpp"

#include "base/text.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail {

PeerTable::PeerTable(PeerIndex self, std::uint16_t workers_per_rank, std::span<const Card> cards)
    : self_(self), workers_per_rank_(workers_per_rank), cards_(cards) {}

Peer PeerTable::connection(std::uint64_t serial) noexcept {
    constexpr std::uint64_t span = std::uint64_t{1} << Peer::serial_bits;
    constexpr int above_worker = Peer::worker_shift + 16;
    Peer peer;
    peer.bits_ = serial / span << above_worker | 2 * span | serial % span;
    return peer;
}

Status PeerTable::no_such(Peer peer) const {
    if (peer.is_connection()) {
        return failure(Code::peer_failed, name_of(peer), " has left, has not joined yet, or is another worker's");
    }
    const std::uint32_t ranks = size() / workers_per_rank_;
    if (peer.rank().value() >= ranks) {
        return failure(Code::invalid_argument, "rank ", peer.rank().value(),
                       " is out of range: the job has ranks 0 to ", ranks - 1);
    }
    return failure(Code::invalid_argument, "worker ", peer.worker(), " is out of range: each rank has workers 0 to ",
                   workers_per_rank_ - 1);
}

std::size_t PeerTable::least_body_limit() const noexcept {
    return wire::body_limit(std::min<std::size_t>(wire::largest_frame_limit, cards_.least_frame_limit()));
}

PeerState* PeerTable::admit(std::uint32_t source, std::uint64_t token) {
    return source < size() && token == token_between(cards_[source], cards_[self_]) ? &create(source) : nullptr;
}

PeerState& PeerTable::create(PeerIndex index) {
    PeerLife life(index, peer_at(index), cards_[self_], cards_[index]);
    life.source = self_;
    if (index != self_) newly_used_.push_back(index);
    return states_.add(std::make_unique<PeerState>(std::move(life)));
}

PeerState& PeerTable::seat(PeerLife life, const Home& home) {
    has_seats_ = true;
    PeerState* state = states_.find(life.index);
    if (state != nullptr) {
        static_cast<PeerLife&>(*state) = std::move(life);
    } else {
        state = &states_.add(std::make_unique<PeerState>(std::move(life)));
    }
    seated_[state->id] = state;  // a client that tries again keeps its id
    seats_[state->index] = seated_by_home_.emplace(home, state);
    return *state;
}

void PeerTable::unseat(const PeerState& peer) noexcept {
    if (find_seated(peer.id) == &peer) seated_.erase(peer.id);
    seated_by_home_.erase(seats_.extract(peer.index).mapped());
}

PeerState* PeerTable::seated_at(PeerIndex index) noexcept {
    return seats_.contains(index) ? states_.find(index) : nullptr;
}

PeerState* PeerTable::find_seated(Peer peer) const noexcept {
    const auto found = seated_.find(peer);
    return found != seated_.end() ? found->second : nullptr;
}

// Of several connections to one worker, the oldest of the most usable.
PeerState* PeerTable::find_seated(const Home& home) const noexcept {
    const auto [first, last] = seated_by_home_.equal_range(home);
    const auto best = std::min_element(first, last, [](const auto& left, const auto& right) {
        return std::pair(left.second->failed(), left.second->openness) <
               std::pair(right.second->failed(), right.second->openness);
    });
    return best != last ? best->second : nullptr;
}

}  // namespace weft::detail
