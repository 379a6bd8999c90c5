#pragma once

#include "base/list.hpp"
#include "local/node.hpp"

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

namespace weft::detail::local {

/// A send whose frame the receiver reads in place, in the sender's area. It completes when its slot is consumed.
struct InPlaceSend {
    std::uint64_t id = 0;
    std::uint64_t slot = 0;  // counted from the ring's first use
    Bytes frame;
    TransportRequest* operation = nullptr;
    InPlaceSend* next = nullptr;
};

/// A worker's state for one other worker on its node.
struct LocalPeer {
    LocalPeer(const Node& node, LocalIndex own, LocalIndex theirs) noexcept;

    [[nodiscard]] Slot& next_in() const noexcept { return Area::slots_of(in)[received & in_mask]; }
    [[nodiscard]] Slot& slot_out(std::uint64_t number) const noexcept { return Area::slots_of(out)[number & out_mask]; }
    [[nodiscard]] bool has_arrival() const noexcept {
        return SlotHeader::unpack(next_in().header.load()).sequence == static_cast<std::uint8_t>(received + 1);
    }
    [[nodiscard]] bool has_consumed_send() const noexcept {
        const InPlaceSend* send = in_place_sends.front();
        if (send == nullptr) return false;
        const std::uint64_t consumed = out.consumed.load();
        if (send->slot + 1 == out.kept.load()) send = send->next;
        return send != nullptr && send->slot < consumed;
    }

    LocalIndex local_index;
    PeerIndex peer;
    Area area;
    Ring& in;
    Ring& out;
    std::uint32_t in_mask;
    std::uint32_t out_mask;
    std::uint32_t frame_limit;
    std::uint64_t received = 0;
    std::uint64_t reading = 0;  // one more than the slot of the in-place frame that the listener has, or 0
    std::uint64_t sent = 0;
    std::uint64_t known_consumed = 0;
    std::uint64_t unanswered = 0;  // slots sent since one was last received
    List<InPlaceSend> in_place_sends;

    bool watched = false;
    bool recent = false;     // it has had traffic since the last sweep
    bool monitored = false;  // report its end even if it was never used
    bool gone = false;
    bool defers_sends = false;        // the last poll left its consumed sends for the next
    std::uint16_t claims_in_use = 0;  // a bit for each entry of `out.claims`
    Time identity_checked{};
};

/// A worker's local peers, and how they get each other's attention. A worker polls only the rings that it watches: a
/// few idle ones, and all that are busy. Other senders set its wake state, which costs them more and leaves the worker
/// only one extra word to poll.
///
/// Each side stores before it loads, all sequentially consistent, so at least one sees the other: a sender publishes
/// and then reads `watched`, and a receiver clears `watched` and then looks again. The wake state works the same way.
class LocalPeers {
public:
    LocalPeers(std::shared_ptr<const Node> node, std::uint32_t worker);

    [[nodiscard]] const Node& node() const noexcept { return *node_; }
    [[nodiscard]] const Area& own() const noexcept { return own_; }
    [[nodiscard]] const Doorbell& doorbell() const noexcept { return node_->own_doorbell(own_index_); }

    /// Null if the peer is not on this host.
    LocalPeer* find(PeerIndex peer) {
        if (last_found_ != nullptr && last_found_->peer == peer) return last_found_;
        const LocalIndex local_index = node_->index_of(peer);
        return local_index == Node::not_local ? nullptr : last_found_ = &at(local_index);
    }

    /// The peers that have been used, in the order of their first use.
    [[nodiscard]] const std::vector<LocalPeer*>& known() const noexcept { return known_; }

    /// Makes sure that the peer sees a preceding store. That store must be sequentially consistent, or be followed by
    /// such a fence.
    void notify(const LocalPeer& local_peer) const noexcept {
        if (!local_peer.out.watched.load()) [[unlikely]] {
            signal_peer(local_peer);
        }
    }

    /// The peers whose rings this poll must read. A nested poll may change the list.
    const std::vector<LocalPeer*>& to_poll() {
        if (own_.wake_state().state.load(std::memory_order_relaxed) == WakeState::State::rung) [[unlikely]] {
            watch_pending_senders();
        }
        return watched_;
    }

    /// Stops watching the peers that have been idle since the last call, except for a few.
    void sweep() noexcept;

    /// Prepares to sleep on the doorbell. Returns false if something has arrived, and the caller must poll instead.
    bool fall_asleep() noexcept;

    /// Rings this worker's own doorbell. Call it after posting work for a poll, since the polling thread may be asleep.
    void wake_self() const noexcept;

    /// Whether the peer has shut down or died. It makes system calls.
    [[nodiscard]] bool has_left(const LocalPeer& local_peer) const noexcept;
    /// The error for operations with a peer that has left.
    static Status exit_status(const LocalPeer& local_peer);

private:
    LocalPeer& at(LocalIndex local_index) { return states_[local_index] ? *states_[local_index] : create(local_index); }
    LocalPeer& create(LocalIndex local_index);
    void signal_peer(const LocalPeer& local_peer) const noexcept;
    void watch_pending_senders();
    static bool unwatch(LocalPeer& local_peer) noexcept;

    std::shared_ptr<const Node> node_;
    LocalIndex own_index_;
    Area own_;
    std::vector<std::unique_ptr<LocalPeer>> states_;
    std::vector<LocalPeer*> known_;
    std::vector<LocalPeer*> watched_;
    LocalPeer* last_found_ = nullptr;
};

}  // namespace weft::detail::local
