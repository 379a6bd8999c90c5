#pragma once

#include "base/linked_list.hpp"
#include "engine/am/records.hpp"
#include "engine/core/op.hpp"

#include <cstddef>
#include <cstdint>

namespace weft::detail {

/// What this module keeps for a peer that has sent large messages, or been sent large replies.
struct PeerMessages final : ModuleState, ListNode<PeerMessages> {
    static constexpr unsigned module = wire::am::module;
    explicit PeerMessages(const PeerState& /*peer*/) noexcept {}

    LinkedList<Op, OpQueue> incoming;  // large messages, in the order sent, which is the order of their handlers
    std::size_t allocated = 0;         // for those
    OpId list_fetch = 0;               // for the record at the front of the peer's held frames
    std::uint32_t large_replies = 0;   // that the peer has yet to fetch
};

}  // namespace weft::detail
