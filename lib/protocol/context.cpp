#include "protocol/context.hpp"

#include "base/quantity.hpp"

namespace weft::detail {

Context::Context(Transport& worker_transport, const Limits& worker_limits, PeerTable job, Log worker_log)
    : transport(worker_transport),
      limits(worker_limits),
      peers(std::move(job)),
      groups(peers.self(), peers.size()),
      store(limits.hold_blocks + limits.backlog_bytes / FrameStore::block_footprint),
      backlog(limits.backlog_bytes),
      outside_backlog(2 * limits.backlog_bytes),
      log(worker_log) {}

Status Context::no_member(Peer peer) {
    if (!peers.index_of(peer) && (!peer.is_connection() || peers.find(peer) == nullptr)) return peers.no_such(peer);
    return failure(Code::invalid_argument, name_of(peer), " is not a member of this group");
}

Status Context::check_copy(const PeerState& peer, std::size_t size, std::size_t bytes, Origin origin) const {
    const std::size_t share = share_of(peer, origin);
    if (bytes + FrameStore::block_footprint <= share) return {};
    return failure(Code::backlog_full, "a payload of ", size,
                   " bytes with no completion must be copied, and the backlog has at most ", format_size(share),
                   " for that. Give the operation a completion, or raise WEFT_BACKLOG.");
}

void Context::fail_peer(PeerState& peer, std::string_view reason) {
    if (!peer.failed()) end_peer(peer, failure(Code::peer_failed, name_of(peer.id), " has failed: ", reason));
}

void Context::end_peer(PeerState& peer, Status status) {
    if (peer.failed()) return;
    peer.failure = std::move(status);
    newly_failed.push_back(peer);
}

std::optional<std::unique_ptr<Registration>> Context::try_register(Bytes memory, Access access,
                                                                   const PeerState* for_peer) {
    try {
        return for_peer != nullptr ? transport.register_for(for_peer->index, memory, access)
                                   : transport.register_memory(memory, access);
    } catch (const Error& error) {
        if (!std::exchange(warned_of_registration, true)) log.warn(error.what(), " Such data is copied instead.");
        return std::nullopt;
    }
}

}  // namespace weft::detail
