#pragma once

#include "protocol/errands.hpp"
#include "protocol/inbox.hpp"
#include "protocol/tag_receives.hpp"
#include "protocol/toolkit.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace weft::detail {

/// What a handshake has settled with a worker outside the job.
struct Acquaintance {
    Peer id;
    Card theirs;
    std::uint64_t our_secret = 0;
    Peer at_home;            // in its own job
    PeerIndex our_seat = 0;  // at that worker
    bool greets = false;     // this end sends the first frame
};

/// The workers that are connected from outside the job. Each has a seat: an index after the job's, and credit. Seats
/// are used again, so memory follows the most that were ever taken at once.
class Outsiders {
public:
    Outsiders(const Toolkit& kit, Inbox& inbox, Errands& errands, TagReceives& tag_receives) noexcept
        : kit_(kit), inbox_(inbox), errands_(errands), tag_receives_(tag_receives) {}

    /// Empty if `limit` are taken.
    std::optional<PeerIndex> take_seat(std::uint32_t limit);
    [[nodiscard]] Terms terms_of(PeerIndex seat) const noexcept;

    /// Throws if the transport cannot reach it.
    PeerState& admit(PeerIndex seat, const Acquaintance& acquaintance, const Address& address, const Route& route);

    /// Ends its peer, if it has one. `sweep` frees the seat once nothing refers to that.
    void give_up_seat(PeerIndex seat);
    void sweep();

    /// A peer is open once a greeting has crossed the fabric each way. Greeting again does no harm.
    void greet(PeerState& peer);
    void on_greeting(PeerState& peer);

    /// Lets in the messages that wait for the program to have heard of their sender.
    void announce(Peer id);

    void restrict(PeerState& peer, Openness openness) noexcept;

    /// Whether anything that was accepted for the peer, or has come from it, is unfinished. As in quiescence, a tagged
    /// message that waits for its receive is not. Members of the job may be asked about too.
    [[nodiscard]] bool has_work(const PeerState& peer) const noexcept;
    [[nodiscard]] static bool has_input(const PeerState& peer) noexcept {
        return !peer.inbox.held.empty() || !peer.inbox.early.empty() || peer.large_receives.count != 0;
    }

    /// Whether the peer could leave with no loss to this end.
    [[nodiscard]] bool is_settled(PeerState& peer);

    /// As if it had failed, and in these words.
    void end(PeerState& peer, Status status);

    void note_burial(PeerState& peer) {
        peer.outside.buried = true;
        failed_.push_back(peer.id);
    }
    [[nodiscard]] std::vector<Peer> take_failed() noexcept { return std::exchange(failed_, {}); }
    [[nodiscard]] bool has_failed() const noexcept { return !failed_.empty(); }

private:
    [[nodiscard]] bool is_referred_to(const PeerState& peer) const noexcept;

    Toolkit kit_;
    Inbox& inbox_;
    Errands& errands_;
    TagReceives& tag_receives_;
    std::uint32_t seats_ = 0;
    std::set<PeerIndex> free_;  // the lowest has the most credit
    std::vector<PeerIndex> given_up_;
    std::vector<Peer> failed_;
};

}  // namespace weft::detail
