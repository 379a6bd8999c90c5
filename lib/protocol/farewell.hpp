#pragma once

#include "protocol/context.hpp"
#include "protocol/control.hpp"

#include <cstddef>
#include <utility>

namespace weft::detail {

/// The last step of closing. Closing a connection with input unread resets it, and loses what the peer has not read
/// yet. So each pair that has talked exchanges a goodbye as its last frame, and a worker leaves once its own have been
/// sent and the others' have come. After quiescence both ends of a pair agree on whether they have talked.
class Farewell {
public:
    Farewell(Context& context, Control& control) noexcept : context_(context), control_(control) {}

    void begin() {
        context_.peers.for_each_used([&](PeerState& peer) {
            if (!peer.link.contacted || peer.id.is_connection() || peer.index == context_.peers.self()) return;
            control_.post_bytes(peer, wire::Kind::goodbye, {}, wire::Mark::awaited);
            peer.farewell.awaited = !peer.farewell.heard;
            if (peer.farewell.awaited) ++awaited_;
        });
    }

    void on_goodbye(PeerState& peer) noexcept {
        peer.farewell.heard = true;
        if (std::exchange(peer.farewell.awaited, false)) --awaited_;
    }

    [[nodiscard]] bool done() const noexcept { return awaited_ == 0 && control_.awaited_records_left(); }

private:
    Context& context_;
    Control& control_;
    std::size_t awaited_ = 0;
};

}  // namespace weft::detail
