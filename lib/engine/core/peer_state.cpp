#include "engine/core/peer_state.hpp"

#include <numeric>

namespace weft::detail {

static_assert(sizeof(PeerState) + 4 * sizeof(void*) + BlockStore::footprint <= 1024,
              "a peer that is sent active messages may cost at most 1 KiB");

PeerState::PeerState(PeerIndex peer_index, Peer peer, const Path& peer_path, const EndpointInfo& ours,
                     const EndpointInfo& theirs) noexcept
    : id(peer),
      index(peer_index),
      path(peer_path),
      token_out(token_between(ours, theirs)),
      token_in(token_between(theirs, ours)),
      our_tag_window(ours.limits.tag_window),
      their_tag_window(theirs.limits.tag_window),
      out{SendCredit(theirs.limits.window), theirs.limits.window, theirs.limits.frame_window,
          theirs.limits.shared_blocks != 0},
      in{ReceiveCredit(*this, ours.limits.window), ours.limits.window, ours.limits.frame_window,
         ours.limits.shared_blocks != 0} {}

std::uint32_t PeerState::ops_in(Scope scope) const noexcept {
    return std::accumulate(ops.begin() + static_cast<int>(scope), ops.end(), std::uint32_t{0});
}

}  // namespace weft::detail
