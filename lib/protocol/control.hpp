#pragma once

#include "base/list.hpp"
#include "protocol/context.hpp"
#include "protocol/link.hpp"
#include "wire/record.hpp"

#include <cstddef>

namespace weft::detail {

/// The sending half of the control lane: receipts, and records that need no credit because each answers a request,
/// or is one of a few that can be outstanding. They are merged into one frame for each peer and turn.
class Control {
public:
    Control(Context& context, Link& link) noexcept : context_(context), link_(link) {}

    template <wire::Plain Body>
    void post(PeerState& peer, wire::Kind kind, const Body& body) {
        static_assert(sizeof(Body) == padded(sizeof(Body)));
        post_bytes(peer, kind, wire::bytes_of(body));
    }
    void post_bytes(PeerState& peer, wire::Kind kind, Bytes body);

    /// Call after changing the peer's receive credit.
    void consider_receipt(PeerState& peer) noexcept {
        if (peer.receive_credit.receipt_due()) unsent_.add_once(peer);
    }

    void push();
    void abandon(PeerState& peer) noexcept;

    /// After a goodbye nothing may follow, or the peer would close with input unread, which resets the connection.
    void stop_receipts() noexcept { receipts_ = false; }

    [[nodiscard]] bool has_unsent() const noexcept { return !unsent_.empty(); }

    /// Whether every share and goodbye has left the provider, and so will arrive even if this worker stops polling.
    [[nodiscard]] bool awaited_records_left() const noexcept { return awaited_ == 0 && !link_.has_awaited_frames(); }

private:
    bool push(PeerState& peer);
    void drop_front(PeerState& peer) noexcept;

    Context& context_;
    Link& link_;
    List<PeerState, &PeerState::next_control> unsent_;
    std::size_t awaited_ = 0;
    bool receipts_ = true;
};

}  // namespace weft::detail
