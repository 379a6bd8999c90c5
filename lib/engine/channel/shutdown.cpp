#include "engine/channel/shutdown.hpp"

#include "engine/channel/records.hpp"

namespace weft::detail {

void Shutdown::begin_waiting_for_survivors() {
    waits_for_survivors_ = true;
    announce_closing();
}

// Every peer in use is told too, so that it stops waiting for this worker's program.
void Shutdown::announce_closing() {
    while (coordinator_ != peers_.self() && peers_.at(coordinator_).failed()) ++coordinator_;
    for (PeerIndex index = first_open_; coordinator_ == peers_.self() && index < peers_.size(); ++index)
        peers_.at(index);
    peers_.for_each_used([&](PeerState& peer) {
        if (!is_live_rank(peer) || peer.shutdown.knows_we_close) return;
        peer.shutdown.knows_we_close = true;
        peer.liveness.needed = true;
        control_.post_bytes(peer, wire::channel::closing);
    });
}

bool Shutdown::survivors_are_closing() {
    if (has_heard_shutdown_) return true;
    for (; coordinator_ == peers_.self() && first_open_ < peers_.size(); ++first_open_) {
        const PeerState& peer = peers_.at(first_open_);
        if (is_live_rank(peer) && !peer.shutdown.is_closing) break;
    }
    return first_open_ == peers_.size();
}

void Shutdown::on_tick() {
    if (waits_for_survivors_) {
        announce_closing();
        return;
    }
    // A peer that this worker has only waited for does not know of it, and so would not say that it is closing.
    peers_.for_each_used([&](PeerState& peer) {
        if (is_live_rank(peer) && !peer.link.contacted && peer.control.records.empty()) {
            control_.post_bytes(peer, wire::channel::ping);
        }
    });
}

// In a quiescent job both ends of each pair agree on whether they have talked. Otherwise a peer that the coordinator
// took for failed may be far from closing.
void Shutdown::begin_handshake() {
    peers_.for_each_used([&](PeerState& peer) {
        const bool takes_part =
            waits_for_survivors_ ? peer.shutdown.is_closing || peer.shutdown.heard : peer.link.contacted;
        if (takes_part && is_live_rank(peer)) send_shutdown(peer);
    });
}

void Shutdown::send_shutdown(PeerState& peer) {
    control_.post_bytes(peer, wire::channel::shutdown, {}, wire::ControlFlags::awaited);
    peer.shutdown.sent = true;
    peer.shutdown.awaited = !peer.shutdown.heard;
    if (peer.shutdown.awaited) ++awaited_;
}

void Shutdown::on_closing_record(PeerState& peer) {
    peer.shutdown.is_closing = true;
    peers_.has_closing_peers = true;
    if (peers_.stage == Stage::shutdown_handshake && !peer.shutdown.sent) send_shutdown(peer);
}

void Shutdown::on_shutdown_record(PeerState& peer) {
    on_peer_failure(peer);
    if (peer.is_dynamic()) return;
    has_heard_shutdown_ = true;
    if (peers_.stage == Stage::shutdown_handshake && !peer.shutdown.sent) send_shutdown(peer);
}

void Shutdown::on_peer_failure(PeerState& peer) noexcept {
    if (peer.shutdown.awaited) --awaited_;
    peer.shutdown.awaited = false;
    peer.shutdown.heard = true;
}

void Shutdown::explain(Explanation& explanation) {
    const bool is_waiting = waits_for_survivors_ && peers_.stage == Stage::closing;
    peers_.for_each_used([&](const PeerState& peer) {
        if (!is_live_rank(peer)) return;
        if (peer.shutdown.awaited) explanation.wait_on(peer, "close: no shutdown handshake from ", name_of(peer.id));
        if (is_waiting && !peer.shutdown.is_closing) {
            explanation.wait_on(peer, "close: ", name_of(peer.id), " has not closed yet");
        } else if (is_waiting && peer.index == coordinator_) {
            explanation.wait_on(peer, "close: ", name_of(peer.id), " waits for the other survivors to close");
        }
    });
}

}  // namespace weft::detail
