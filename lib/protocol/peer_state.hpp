#pragma once

#include "base/list.hpp"
#include "protocol/credit.hpp"
#include "protocol/frame_store.hpp"
#include "protocol/job_cards.hpp"
#include "protocol/tag_credit.hpp"
#include "transport/transport.hpp"
#include "wire/record.hpp"

#include <weft/peer.hpp>
#include <weft/status.hpp>

#include <cstddef>
#include <cstdint>
#include <utility>

namespace weft::detail {

struct SendFrame;
struct Fetch;
struct Move;
struct WaitingTag;

/// Which of the program's operations a peer still takes.
enum class Openness : std::uint8_t {
    open,
    to_handlers,  // this end has asked to leave
    to_replies,   // the other has, and could never if what comes from third parties were passed on to it
    shut,
};

/// Everything that a worker knows of one peer. Each group of fields belongs to the part that it is named for.
struct PeerLife {
    PeerLife(PeerIndex peer_index, Peer peer, const Card& ours, const Card& theirs);

    [[nodiscard]] bool failed() const noexcept { return failure.failed(); }

    Peer id;
    PeerIndex index;
    PeerIndex source = 0;      // this worker's index at the peer
    std::uint32_t body_limit;  // of the smaller frame limit
    std::uint32_t held_tags = 0;
    std::uint64_t token_out;
    std::uint64_t token_in;
    SendCredit send_credit;
    ReceiveCredit receive_credit;
    Status failure;
    std::size_t charged = 0;  // to the backlog's budget, by operations that have not ended
    Openness openness = Openness::open;

    struct {
        bool greets : 1 = false;
        bool greeted : 1 = false;
        bool announced : 1 = false;       // to the program
        bool has_everything : 1 = false;  // that the program has sent, and is leaving
        bool buried : 1 = false;          // it has failed or left, and its operations have been ended
    } outside;

    struct {
        bool heard = false;
        bool awaited = false;
    } farewell;

    struct {
        std::uint32_t streams = 0;
    } offers;

    struct {
        std::uint32_t bulk_frames = 0;  // send frames that it holds
        std::uint32_t control_frames = 0;
        std::uint32_t awaited = 0;  // frames, with those that control has stored
        std::uint32_t silence = 0;  // in 2^-30 of the limit
        Time heard_at{};
        bool contacted = false;
        bool heard_ever = false;
        bool heard_lately = true;
        bool hailed = false;
        bool refused = false;    // the provider has answered "try again", and taken nothing since
        bool dismissed = false;  // it knows that it is taken for failed
        bool needed = false;     // by a collective
    } link;

    struct {
        FrameQueue records;
        std::uint32_t frames = 0;
    } control;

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
        bool streaming = false;  // the last open frame was well filled
        bool cursor_exposed = false;
        bool waiting_for_credit = false;
    } outbox;

    struct {
        FrameQueue held;   // in order
        FrameQueue early;  // sorted, behind a gap
    } inbox;

    struct {
        List<Move> queue;
        std::uint32_t pieces = 0;
    } mover;

    struct {
        List<Fetch> fetches;  // in the order sent, which is the order of their handlers
        std::uint32_t count = 0;
        std::size_t allocated = 0;
    } large_receives;

    struct {
        TagSendCredit credit;
        List<WaitingTag> waiting;
        std::size_t charged = 0;
        bool held_up = false;
    } tag_sends;

    TagReceiveCredit tag_receives;
};

/// Adds the links of the work lists, so that no turn walks all peers. They stay when a seat gets a new peer.
struct PeerState : PeerLife {
    explicit PeerState(PeerLife life) noexcept : PeerLife(std::move(life)) {}

    PeerState* next_failed = nullptr;
    PeerState* next_withheld = nullptr;
    PeerState* next_control = nullptr;
    PeerState* next_unsent = nullptr;
    PeerState* next_unconfirmed = nullptr;
    PeerState* next_ready = nullptr;
    PeerState* next_stalled = nullptr;
    PeerState* next_borrower = nullptr;
    PeerState* next_fetched = nullptr;
    PeerState* next_moving = nullptr;
    PeerState* next_unfenced = nullptr;
    PeerState* next_tag_sender = nullptr;
    PeerState* next_tag_borrower = nullptr;
    PeerState* next_tag_due = nullptr;
};

}  // namespace weft::detail
