#pragma once

#include "base/linked_list.hpp"
#include "base/text.hpp"
#include "engine/core/credit.hpp"
#include "engine/core/op.hpp"
#include "engine/tag/records.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>

namespace weft::detail {

class DeferredSends;

/// A peer that is closing after a failure runs only handlers. An operation waits about a second for one of those.
inline constexpr unsigned ticks_for_closing_peer = 10;

inline Status abandoned_by(const PeerState& peer, std::string_view what) {
    return failure(Code::peer_failed, name_of(peer.id), " is closing after a failure in the job, without ", what);
}

/// What this module keeps for a peer. Credit is in bytes of the receiver's budget for unexpected messages, and comes
/// back when a message has matched.
struct PeerTags final : ModuleState {
    static constexpr unsigned module = wire::tag::module;
    explicit PeerTags(PeerState& peer) noexcept
        : send_credit(peer.their_tag_window), receive_credit(peer, peer.our_tag_window) {}

    // As a sender.
    SendCredit send_credit;
    LinkedList<DeferredSends> deferred;                      // in order
    std::size_t charged = 0;                                 // to this worker's budget for tagged sends
    bool is_blocked = false;                                 // the last send found no room
    wire::tag::Blocked blocked_by = wire::tag::Blocked::no;  // of any send since the last tick

    // As a receiver.
    ReceiveCredit receive_credit;
    std::unordered_map<std::uint64_t, std::uint64_t> unmatched_rts;  // by the id of the sender's `Source`, to withdraw

    std::size_t posted = 0;  // receives that name the peer

    /// What this worker had done when the peer last said that it was blocked.
    struct {
        std::optional<std::uint64_t> released;
        std::uint64_t vain_probes = 0;
        bool is_reported = false;
    } blockage;

    /// The fragmented message that is arriving, and where it goes. If both ids have ceased to exist, it is dropped.
    struct {
        OpId receive = 0;
        std::uint64_t unexpected = 0;
        std::size_t size = 0;
        std::size_t arrived = 0;
    } fragmented;
};

}  // namespace weft::detail
