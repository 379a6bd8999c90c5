#pragma once

#include "engine/channel/link.hpp"
#include "engine/channel/outbox.hpp"
#include "engine/core/ops.hpp"

namespace weft::detail {

/// Ends the sends that were copied into frames. With a helper thread they end at once, since the frames will leave
/// whatever the program does next. Without one, a send ends only when its frame has left the provider. A program that
/// has waited for it may then block outside weft.
class Departures {
public:
    Departures(Ops& ops, const Link& link, bool has_helper) noexcept
        : ops_(ops), link_(link), has_helper_(has_helper) {}

    /// Whether this send waits for its frame, which must then be `awaited`, and needs `Ops::footprint` of the backlog.
    [[nodiscard]] bool waits(const Post& call) const noexcept {
        return !has_helper_ && Notifier::wanted(call.completion);
    }
    [[nodiscard]] bool has_helper() const noexcept { return has_helper_; }

    /// For a send that the outbox has just accepted. Returns `done` or `pending`.
    Status complete(PeerState& peer, const Post& call) {
        if (waits(call) && (peer.link.awaited != 0 || !peer.outbox.backlog.empty() || peer.outbox.fenced != nullptr))
            [[unlikely]] {
            follow_last_frame(start(peer, call));
            return Code::pending;
        }
        complete_copied(peer, call);
        return {};
    }
    /// The same for an operation that is done whether or not its frame has left.
    void complete_copied(PeerState& peer, const Post& call) {
        if (call.may_chain() && (!Outbox::wants_more(peer) || peer.outbox.fenced != nullptr)) [[unlikely]] {
            hold_callback(peer, call);
        } else {
            ops_.complete_at_once(call.completion);
        }
    }

    /// The same in two steps, for a send that reaches the outbox later.
    OpId start(PeerState& peer, const Post& call);
    void follow_last_frame(OpId id);

private:
    class Departure;
    struct PeerDepartures;

    void hold_callback(PeerState& peer, const Post& call);

    Ops& ops_;
    const Link& link_;
    bool has_helper_;
};

}  // namespace weft::detail
