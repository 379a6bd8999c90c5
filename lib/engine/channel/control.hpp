#pragma once

#include "base/linked_list.hpp"
#include "engine/channel/link.hpp"
#include "engine/core/block_store.hpp"
#include "engine/core/peer_table.hpp"
#include "wire/record.hpp"

#include <cstddef>
#include <cstdint>
#include <utility>

namespace weft::detail {

/// The sending half of the control lane. Its records need no credit, because each answers a request or is one of a few
/// that can be outstanding. The records for one peer share a frame, which leaves at the end of the turn.
class Control {
public:
    Control(Link& link, const PeerTable& peers, BlockStore& store) noexcept
        : link_(link), peers_(peers), store_(store) {}

    /// The record's item is `header`, then `data`. `flags` are `wire::ControlFlags`. A record for a failed peer is
    /// dropped.
    template <wire::Plain Header>
    void post(PeerState& peer, wire::Kind kind, const Header& header, std::uint32_t flags = 0, Bytes data = {}) {
        static_assert(sizeof(Header) == padded(sizeof(Header)));
        post_bytes(peer, kind, wire::bytes_of(header), flags, data);
    }
    void post_bytes(PeerState& peer, wire::Kind kind, Bytes header = {}, std::uint32_t flags = 0, Bytes data = {});

    /// Call after a change to `peer.in`.
    void consider_ack(PeerState& peer) noexcept {
        if (Link::ack_is_due(peer)) due_.add_once(peer);
    }

    void push();
    /// True if nothing is left for the peer.
    bool push(PeerState& peer);

    void on_peer_failure(PeerState& peer) noexcept;

    [[nodiscard]] bool has_unsent() const noexcept { return !due_.empty(); }

    /// Whether so much waits for the peer that its calls should not be answered yet.
    [[nodiscard]] static bool is_congested(const PeerState& peer) noexcept { return peer.control.frames > most_frames; }
    /// Whether that has ceased to hold for some peer.
    [[nodiscard]] bool is_relieved() const noexcept { return relieved_; }
    bool take_relieved() noexcept { return std::exchange(relieved_, false); }

    /// Whether the awaited records have left the provider, and so will arrive even if this worker stops polling.
    [[nodiscard]] static bool awaited_have_left(const PeerState& peer) noexcept { return peer.link.awaited == 0; }
    [[nodiscard]] bool awaited_have_left() const noexcept { return !link_.has_awaited(); }

private:
    static constexpr std::uint32_t most_frames = 2;

    void drop_front(PeerState& peer) noexcept;

    Link& link_;
    const PeerTable& peers_;
    BlockStore& store_;
    LinkedList<PeerState, PeerLists::ControlDue> due_;
    bool relieved_ = false;
};

}  // namespace weft::detail
