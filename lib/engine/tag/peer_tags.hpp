#pragma once

#include "base/linked_list.hpp"
#include "engine/core/credit.hpp"
#include "engine/core/op.hpp"
#include "engine/tag/records.hpp"

#include <cstddef>
#include <cstdint>
#include <unordered_map>

namespace weft::detail {

class DeferredSends;

/// What this module keeps for a peer. Credit is in bytes of the receiver's budget for unexpected messages, and comes
/// back when a message has matched.
struct PeerTags final : ModuleState {
    static constexpr unsigned module = wire::tag::module;
    explicit PeerTags(PeerState& peer) noexcept
        : send_credit(peer.their_tag_window), receive_credit(peer, peer.our_tag_window) {}

    // As a sender.
    SendCredit send_credit;
    LinkedList<DeferredSends> deferred;  // in order
    std::size_t charged = 0;             // to this worker's budget for tagged sends
    bool is_blocked = false;             // the last send found no room

    // As a receiver.
    ReceiveCredit receive_credit;
    std::unordered_map<std::uint64_t, std::uint64_t> unmatched_rts;  // unexpected messages by their source, to withdraw

    /// The fragmented message that is arriving, and where it goes. If both ids have ceased to exist, it is dropped.
    struct {
        OpId receive = 0;
        std::uint64_t unexpected = 0;
        std::size_t size = 0;
        std::size_t arrived = 0;
    } fragmented;
};

}  // namespace weft::detail
