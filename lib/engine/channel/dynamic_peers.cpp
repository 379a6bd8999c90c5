#include "engine/channel/dynamic_peers.hpp"

namespace weft::detail {
namespace {

// The work lists do not count, since a peer's state leaves them when its slot is reused.
bool is_referred_to(const PeerState& peer) noexcept {
    return !peer.connection.is_cleaned_up || has_frames_waiting(peer) || peer.ops_in(Scope::none) != 0 ||
           peer.references + peer.link.bulk_frames + peer.link.control_frames != 0;
}

}  // namespace

std::optional<PeerIndex> DynamicPeers::take_slot(std::uint32_t limit) {
    if (free_.empty()) sweep();
    if (!free_.empty()) return free_.extract(free_.begin()).value();
    const PeerIndex next = peers_.size() + slots_;
    if (slots_ >= limit || next >= wire::Envelope::max_sources) return std::nullopt;
    if (slots_++ == 0) channel_.inbox.add_shared_credit(limits_.dynamic_shared_blocks());
    return next;
}

PeerState& DynamicPeers::add(PeerIndex slot, const DynamicPeerInfo& info, const Address& address, const Route& route) {
    const EndpointInfo ours{info.our_secret, limits_of(slot)};
    transport_.add_peer(slot, address, route, {token_between(ours, info.theirs), token_between(info.theirs, ours)});
    PeerState& peer = peers_.add_dynamic(slot, info.id, ours, info.theirs, info.in_its_job);
    peer.source = info.our_slot;
    peer.openness = Openness::shut;
    peer.connection.is_initiator = info.is_initiator;
    return peer;
}

void DynamicPeers::release_slot(PeerIndex slot) {
    if (PeerState* const peer = peers_.in_slot(slot)) peers_.fail(*peer, "it never joined");
    released_.push_back(slot);
}

void DynamicPeers::sweep() {
    std::erase_if(released_, [&](PeerIndex slot) {
        if (const PeerState* const peer = peers_.in_slot(slot)) {
            if (is_referred_to(*peer)) return false;
            peers_.remove_dynamic(*peer);
            transport_.remove_peer(slot);
        }
        free_.insert(slot);
        return true;
    });
}

void DynamicPeers::announce(Peer id) {
    PeerState* const peer = peers_.find(id);
    if (peer == nullptr) return;
    peer->connection.is_announced = true;
    if (!peer->failed() && peers_.stage != Stage::shut_down) channel_.inbox.catch_up(*peer);
}

void DynamicPeers::restrict(PeerState& peer, Openness openness) noexcept {
    channel_.outbox.close_cursor(peer);
    peer.openness = openness;
}

bool DynamicPeers::is_drained(PeerState& peer) {
    if (peers_.stage == Stage::closing)
        for_each_module(modules_, [&](Module& module) { module.on_disconnecting(peer); });
    return !has_frames_waiting(peer) && peer.ops_in(Scope::disconnect) == 0;
}

}  // namespace weft::detail
