#pragma once

#include "engine/channel/channel.hpp"
#include "engine/core/module.hpp"
#include "engine/core/peer_table.hpp"

#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace weft::detail {

/// What a connection's handshake has established about the worker at its other end.
struct DynamicPeerInfo {
    Peer id;
    EndpointInfo theirs;
    std::uint64_t our_secret = 0;
    Peer in_its_job;
    PeerIndex our_slot = 0;     // at that worker
    bool is_initiator = false;  // this end connected
};

/// The workers that are connected from outside the job. Each has a slot: an index after the job's, and a window of
/// credit. Slots are reused, so memory follows the most connections that were ever open at once.
class DynamicPeers {
public:
    DynamicPeers(Transport& transport, const Limits& limits, PeerTable& peers, Channel& channel,
                 const ModuleTable& modules) noexcept
        : transport_(transport), limits_(limits), peers_(peers), channel_(channel), modules_(modules) {}

    /// Call before connecting to anyone. Throws if the transport cannot be opened.
    void prepare() { transport_.activate(); }
    /// Empty if `limit` slots are taken.
    std::optional<PeerIndex> take_slot(std::uint32_t limit);
    [[nodiscard]] ReceiveLimits limits_of(PeerIndex slot) const noexcept {
        return limits_.for_dynamic_peer(slot - peers_.size());
    }

    /// Throws if the transport cannot reach the address.
    PeerState& add(PeerIndex slot, const DynamicPeerInfo& info, const Address& address, const Route& route);

    /// Fails the slot's peer, if it has one. `sweep` frees the slot once nothing refers to that peer.
    void release_slot(PeerIndex slot);
    void sweep();

    void send_hello(PeerState& peer) { channel_.send_hello(peer); }

    /// Lets in the messages that were held until the program had heard of their sender.
    void announce(Peer id);

    void restrict(PeerState& peer, Openness openness) noexcept;

    /// Whether the peer could leave now with no loss to this end.
    [[nodiscard]] bool is_drained(PeerState& peer);

    /// Call once a failed peer's operations have been ended.
    void on_cleaned_up(PeerState& peer) {
        peer.connection.is_cleaned_up = true;
        failed_.push_back(peer.id);
    }
    [[nodiscard]] std::vector<Peer> take_failed() noexcept { return std::exchange(failed_, {}); }
    [[nodiscard]] bool has_failed() const noexcept { return !failed_.empty(); }

private:
    Transport& transport_;
    const Limits& limits_;
    PeerTable& peers_;
    Channel& channel_;
    const ModuleTable& modules_;
    std::uint32_t slots_ = 0;
    std::set<PeerIndex> free_;  // the lowest has the largest window
    std::vector<PeerIndex> released_;
    std::vector<Peer> failed_;
};

/// Whether a frame for the peer has yet to leave, or one from it has yet to be handled.
inline bool has_frames_waiting(const PeerState& peer) noexcept {
    return peer.outbox.open != nullptr || !peer.outbox.backlog.empty() || Inbox::has_input(peer);
}

}  // namespace weft::detail
