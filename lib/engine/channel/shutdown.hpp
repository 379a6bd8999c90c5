#pragma once

#include "engine/channel/control.hpp"
#include "engine/core/explanation.hpp"
#include "engine/core/peer_table.hpp"

#include <cstddef>

namespace weft::detail {

/// The last steps of closing.
///
/// Closing a TCP connection with input unread resets it, and the peer then loses what it has not read. So each pair
/// that has talked exchanges a shutdown record as its last frame. Usually that begins once the job is quiescent.
///
/// A job that has lost a rank cannot quiesce, and yet each survivor must serve the others until they close too. Each
/// tells the coordinator, the first worker that has not failed, when it is closing. The coordinator begins the
/// handshake once all have, and that spreads, since any shutdown record shows that nobody needs to be served any more.
class Shutdown {
public:
    Shutdown(PeerTable& peers, Control& control) noexcept : peers_(peers), control_(control) {}

    void begin_waiting_for_survivors();
    [[nodiscard]] bool survivors_are_closing();
    /// Call on each tick in a job that cannot quiesce.
    void on_tick();

    void begin_handshake();
    [[nodiscard]] bool handshake_is_done() const noexcept { return awaited_ == 0 && control_.awaited_have_left(); }

    void on_closing_record(PeerState& peer);
    void on_shutdown_record(PeerState& peer);
    void on_peer_failure(PeerState& peer) noexcept;

    void explain(Explanation& explanation);

private:
    [[nodiscard]] bool is_live_rank(const PeerState& peer) const noexcept {
        return !peer.is_dynamic() && !peer.failed() && peer.index != peers_.self();
    }
    void announce_closing();
    void send_shutdown(PeerState& peer);

    PeerTable& peers_;
    Control& control_;
    std::size_t awaited_ = 0;
    bool waits_for_survivors_ = false;
    bool has_heard_shutdown_ = false;
    PeerIndex coordinator_ = 0;
    PeerIndex first_open_ = 0;  // at the coordinator: the workers before it are closing or have failed
};

}  // namespace weft::detail
