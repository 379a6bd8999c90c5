#include "protocol/peer_table.hpp"

#include "base/text.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace weft::detail {
namespace {

// Both secrets are new with each runtime, so a frame of an earlier life or another job never has the right token.
std::uint64_t token_between(const Card& from, const Card& to) noexcept {
    return from.secret + std::rotl(to.secret, 32);
}

}  // namespace

static_assert(sizeof(PeerState) + sizeof(Card) + FrameStore::block_footprint <= 1024, "a peer may cost at most 1 KiB");

PeerState::PeerState(PeerIndex peer_index, Peer peer, const Card& ours, const Card& theirs)
    : index(peer_index),
      id(peer),
      body_limit(
          static_cast<std::uint32_t>(wire::body_limit(std::min(ours.terms.frame_limit, theirs.terms.frame_limit)))),
      token_out(token_between(ours, theirs)),
      send_credit(theirs.terms),
      receive_credit(ours.terms),
      tag_sends{.credit = TagSendCredit(theirs.terms.tag_window), .waiting = {}},
      tag_receives(ours.terms.tag_window) {}

PeerTable::PeerTable(PeerIndex self, std::uint16_t workers_per_rank, std::vector<Card> cards)
    : self_(self), workers_per_rank_(workers_per_rank), cards_(std::move(cards)), states_(cards_.size()) {}

Status PeerTable::no_such(Peer peer) const {
    const std::uint32_t ranks = size() / workers_per_rank_;
    if (peer.rank().value() >= ranks) {
        return failure(Code::invalid_argument, "rank ", peer.rank().value(),
                       " is out of range: the job has ranks 0 to ", ranks - 1);
    }
    return failure(Code::invalid_argument, "worker ", peer.worker(), " is out of range: each rank has workers 0 to ",
                   workers_per_rank_ - 1);
}

std::size_t PeerTable::least_body_limit() const noexcept {
    std::size_t least = wire::largest_frame_limit;
    for (const Card& card : cards_) least = std::min<std::size_t>(least, card.terms.frame_limit);
    return wire::body_limit(least);
}

PeerState* PeerTable::authenticate(std::uint32_t source, std::uint64_t token) {
    if (source >= size() || token != token_between(cards_[source], cards_[self_])) return nullptr;
    return &at(source);
}

PeerState& PeerTable::create(PeerIndex index) {
    states_[index] = std::make_unique<PeerState>(index, peer_at(index), cards_[self_], cards_[index]);
    return *states_[index];
}

}  // namespace weft::detail
