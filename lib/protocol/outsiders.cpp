#include "protocol/outsiders.hpp"

namespace weft::detail {

std::optional<PeerIndex> Outsiders::take_seat(std::uint32_t limit) {
    if (free_.empty()) sweep();
    if (!free_.empty()) return free_.extract(free_.begin()).value();
    const PeerIndex next = kit_.context.peers.size() + seats_;
    if (seats_ >= limit || next >= wire::Envelope::max_sources) return std::nullopt;
    if (seats_++ == 0) inbox_.add_reserve(kit_.context.limits.outside_reserve());
    return next;
}

Terms Outsiders::terms_of(PeerIndex seat) const noexcept {
    return kit_.context.limits.outside_terms(seat - kit_.context.peers.size());
}

PeerState& Outsiders::admit(PeerIndex seat, const Acquaintance& acquaintance, const Address& address,
                            const Route& route) {
    PeerLife life(seat, acquaintance.id, {acquaintance.our_secret, terms_of(seat)}, acquaintance.theirs);
    kit_.context.transport.add_peer(seat, address, route, {life.token_out, life.token_in});
    life.source = acquaintance.our_seat;
    life.openness = Openness::shut;
    life.outside.greets = acquaintance.greets;
    return kit_.context.peers.seat(std::move(life), {acquaintance.theirs.job, acquaintance.at_home});
}

void Outsiders::give_up_seat(PeerIndex seat) {
    if (PeerState* const peer = kit_.context.peers.seated_at(seat)) kit_.context.fail_peer(*peer, "it never joined");
    given_up_.push_back(seat);
}

void Outsiders::sweep() {
    std::erase_if(given_up_, [&](PeerIndex seat) {
        if (PeerState* const peer = kit_.context.peers.seated_at(seat)) {
            if (is_referred_to(*peer)) return false;
            kit_.context.peers.unseat(*peer);
            kit_.context.transport.remove_peer(seat);
        }
        free_.insert(seat);
        return true;
    });
}

// The work lists do not count: they only ask for a peer to be looked at, and a seat's state never moves.
bool Outsiders::is_referred_to(const PeerState& peer) const noexcept {
    return !peer.outside.buried || has_work(peer) || peer.held_tags != 0 ||
           peer.link.bulk_frames + peer.link.control_frames + peer.offers.streams != 0;
}

// Only one end sends first, since a provider that is bound to a wildcard cannot settle two connections made at once.
void Outsiders::greet(PeerState& peer) {
    if (peer.control.records.empty()) kit_.control.post_bytes(peer, wire::Kind::greeting, {});
}

void Outsiders::on_greeting(PeerState& peer) {
    if (!peer.outside.greeted) peer.openness = Openness::open;
    peer.outside.greeted = true;
    if (!peer.outside.greets) greet(peer);
}

void Outsiders::announce(Peer id) {
    PeerState* const peer = kit_.context.peers.find(id);
    if (peer == nullptr) return;
    peer->outside.announced = true;
    if (!peer->failed() && kit_.context.stage != Stage::shut_down) inbox_.catch_up(*peer);
}

void Outsiders::restrict(PeerState& peer, Openness openness) noexcept {
    kit_.outbox.settle_cursor(peer);
    peer.openness = openness;
}

bool Outsiders::has_work(const PeerState& peer) const noexcept {
    return peer.outbox.open != nullptr || !peer.outbox.backlog.empty() || peer.charged != 0 ||
           !peer.tag_sends.waiting.empty() || errands_.is_unfenced(peer) || !Mover::is_idle(peer) || has_input(peer);
}

bool Outsiders::is_settled(PeerState& peer) {
    if (kit_.context.stage == Stage::closing) tag_receives_.refuse_offers(peer);
    return !has_work(peer) && peer.tag_sends.charged == 0;
}

void Outsiders::end(PeerState& peer, Status status) {
    kit_.context.end_peer(peer, std::move(status));
}

}  // namespace weft::detail
