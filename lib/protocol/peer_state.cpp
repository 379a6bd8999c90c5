#include "protocol/peer_state.hpp"

#include <algorithm>

namespace weft::detail {

static_assert(sizeof(PeerState) + 4 * sizeof(void*) + FrameStore::block_footprint <= 1024,
              "a peer may cost at most 1 KiB");

PeerLife::PeerLife(PeerIndex peer_index, Peer peer, const Card& ours, const Card& theirs)
    : id(peer),
      index(peer_index),
      body_limit(
          static_cast<std::uint32_t>(wire::body_limit(std::min(ours.terms.frame_limit, theirs.terms.frame_limit)))),
      token_out(token_between(ours, theirs)),
      token_in(token_between(theirs, ours)),
      send_credit(theirs.terms),
      receive_credit(ours.terms),
      tag_sends{.credit = TagSendCredit(theirs.terms.tag_window), .waiting = {}},
      tag_receives(ours.terms.tag_window) {}

}  // namespace weft::detail
