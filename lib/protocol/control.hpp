#pragma once

#include "base/list.hpp"
#include "protocol/context.hpp"
#include "protocol/link.hpp"
#include "wire/items.hpp"

#include <cstddef>
#include <cstdint>

namespace weft::detail {

/// The sending half of the control lane: receipts, and records that need no credit because each answers a request,
/// or is one of a few that can be outstanding. They are merged into one frame for each peer and turn.
class Control {
public:
    Control(Context& context, Link& link) noexcept : context_(context), link_(link) {}

    /// The item is `head`, then `tail`. `marks` are those of `wire::Mark`.
    template <wire::Plain Head>
    void post(PeerState& peer, wire::Kind kind, const Head& head, std::uint32_t marks = 0, Bytes tail = {}) {
        static_assert(sizeof(Head) == padded(sizeof(Head)));
        post_bytes(peer, kind, wire::bytes_of(head), marks, tail);
    }
    void post_bytes(PeerState& peer, wire::Kind kind, Bytes head, std::uint32_t marks = 0, Bytes tail = {});

    /// Call after changing the peer's receive credit.
    void consider_receipt(PeerState& peer) noexcept {
        if (peer.receive_credit.receipt_due()) unsent_.add_once(peer);
    }

    void push();

    /// True if nothing is left for the peer.
    bool push(PeerState& peer);

    void abandon(PeerState& peer) noexcept;

    [[nodiscard]] bool has_unsent() const noexcept { return !unsent_.empty(); }

    /// Whether so much waits for the peer that its calls should not be answered yet.
    [[nodiscard]] static bool piling_up(const PeerState& peer) noexcept { return peer.control.frames > pile; }

    /// Whether what others wait for has left the provider, and so will arrive even if this worker stops polling.
    [[nodiscard]] static bool awaited_records_left(const PeerState& peer) noexcept { return peer.link.awaited == 0; }
    [[nodiscard]] bool awaited_records_left() const noexcept { return !link_.has_awaited_frames(); }

    [[nodiscard]] std::uint64_t counted_records() const noexcept { return counted_; }

private:
    static constexpr std::uint32_t pile = 2;

    void drop_front(PeerState& peer) noexcept;

    Context& context_;
    Link& link_;
    List<PeerState, &PeerState::next_control> unsent_;
    std::uint64_t counted_ = 0;
};

}  // namespace weft::detail
