#pragma once

#include "base/list.hpp"
#include "protocol/credit.hpp"
#include "protocol/frame_store.hpp"
#include "protocol/limits.hpp"
#include "transport/transport.hpp"
#include "wire/record.hpp"

#include <weft/peer.hpp>
#include <weft/status.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace weft::detail {

struct SendFrame;
struct Fetch;

/// What a worker publishes at start-up, through the launcher.
struct Card {
    std::uint64_t secret = 0;
    Terms terms;
};

/// Everything that a worker knows of one peer. Each group of fields belongs to the part that it is named for.
struct PeerState {
    PeerState(PeerIndex peer_index, Peer peer, const Card& ours, const Card& theirs);

    [[nodiscard]] bool failed() const noexcept { return failure.failed(); }

    PeerIndex index;
    Peer id;
    std::uint32_t body_limit;  // of the smaller frame limit
    std::uint64_t token_out;
    SendCredit send_credit;
    ReceiveCredit receive_credit;
    Status failure;

    struct {
        std::uint32_t bulk_frames = 0;  // send frames that it holds
        std::uint32_t control_frames = 0;
        bool contacted = false;
    } link;

    struct {
        FrameQueue records;
    } control;

    struct {
        bool heard = false;
        bool awaited = false;
    } farewell;

    struct {
        SendFrame* open = nullptr;  // it leaves before the backlog
        std::uint32_t open_size = 0;
        std::uint32_t open_room = 0;
        FrameQueue backlog;
        std::uint32_t backlog_frames = 0;
        std::byte* run_at = nullptr;  // the header of the last record, if more payloads may join it
        wire::RecordHeader run;
        std::uint64_t burst = 0;
        std::uint64_t flush_target = 0;
        bool cursor_exposed = false;
        bool waiting_for_credit = false;
    } outbox;

    struct {
        FrameQueue held;   // in order
        FrameQueue early;  // sorted, behind a gap
    } inbox;

    struct {
        std::size_t charged = 0;  // to the backlog's budget
        std::uint32_t streams = 0;
    } large_sends;

    struct {
        Fetch* first = nullptr;  // in the order sent, which is the order of their handlers
        Fetch* last = nullptr;
        std::uint32_t count = 0;
        std::uint32_t pieces = 0;
        std::size_t allocated = 0;
    } large_receives;

    // Links of the work lists, so that no turn walks all peers.
    PeerState* next_failed = nullptr;
    PeerState* next_withheld = nullptr;
    PeerState* next_control = nullptr;
    PeerState* next_unsent = nullptr;
    PeerState* next_unconfirmed = nullptr;
    PeerState* next_ready = nullptr;
    PeerState* next_stalled = nullptr;
    PeerState* next_borrower = nullptr;
    PeerState* next_fetched = nullptr;
};

/// The workers of a job. A peer's state is made when it is first used.
class PeerTable {
public:
    PeerTable(PeerIndex self, std::uint16_t workers_per_rank, std::vector<Card> cards);

    [[nodiscard]] PeerIndex self() const noexcept { return self_; }
    [[nodiscard]] std::uint32_t size() const noexcept { return static_cast<std::uint32_t>(cards_.size()); }
    [[nodiscard]] Peer peer_at(PeerIndex index) const noexcept {
        return {Rank(index / workers_per_rank_), static_cast<std::uint16_t>(index % workers_per_rank_)};
    }

    PeerState& at(PeerIndex index) { return states_[index] ? *states_[index] : create(index); }

    /// Null if there is no such peer, and then `no_such` says why.
    PeerState* find(Peer peer) {
        const std::uint64_t index = std::uint64_t{peer.rank().value()} * workers_per_rank_ + peer.worker();
        return peer.worker() < workers_per_rank_ && index < size() ? &at(static_cast<PeerIndex>(index)) : nullptr;
    }
    Status no_such(Peer peer) const;

    /// Null unless `token` is the one that the worker numbered `source` would send. Strangers make no state.
    PeerState* authenticate(std::uint32_t source, std::uint64_t token);

    template <class Visit>
    void for_each_used(Visit visit) {
        for (const std::unique_ptr<PeerState>& state : states_) {
            if (state) visit(*state);
        }
    }

private:
    PeerState& create(PeerIndex index);

    PeerIndex self_;
    std::uint16_t workers_per_rank_;
    std::vector<Card> cards_;
    std::vector<std::unique_ptr<PeerState>> states_;
};

}  // namespace weft::detail
