#pragma once

#include "base/linked_list.hpp"
#include "engine/core/block_store.hpp"
#include "engine/core/credit.hpp"
#include "engine/core/endpoint_info.hpp"
#include "engine/core/protocol.hpp"
#include "transport/transport.hpp"
#include "wire/record.hpp"

#include <weft/peer.hpp>
#include <weft/status.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace weft::detail {

struct SendFrame;
class Op;

/// Which of the program's operations a peer still accepts. Only a dynamic peer is ever anything but `open`.
enum class Openness : std::uint8_t {
    open,
    to_handlers,  // this end has asked to disconnect
    to_replies,   // the other end has, and only the handlers of its own messages may send, or it could never leave
    shut,
};

/// Which waits cover an operation. `flush` waits for the last kind, `quiesce` for the last two, and `disconnect` for
/// all but the first.
enum class Scope : std::uint8_t {
    none,        // it may last for ever, as a posted receive may
    disconnect,  // it waits for the peer's program, as a large tagged send does
    quiesce,     // it ends by itself while both workers make progress
    flush,       // likewise, and it has yet to deliver something that the program has sent
};

/// What one module keeps for one peer.
struct ModuleState {
    virtual ~ModuleState() = default;
};

/// The work lists that a peer can be in, so that no turn of the engine has to visit every peer.
struct PeerLists {
    struct Failed;
    struct Throttled;
    struct ControlDue;
    struct Unsent;
    struct Unacknowledged;
    struct HeldInput;
};

/// What a worker knows of one peer. The fields are grouped by the class that makes most use of them.
struct PeerState : ListNode<PeerLists::Failed>,
                   ListNode<PeerLists::Throttled>,
                   ListNode<PeerLists::ControlDue>,
                   ListNode<PeerLists::Unsent>,
                   ListNode<PeerLists::Unacknowledged>,
                   ListNode<PeerLists::HeldInput> {
    PeerState(PeerIndex peer_index, Peer peer, const Path& peer_path, const EndpointInfo& ours,
              const EndpointInfo& theirs) noexcept;

    [[nodiscard]] bool failed() const noexcept { return failure.failed(); }
    [[nodiscard]] bool is_dynamic() const noexcept { return id.is_connection(); }

    /// How many unfinished operations with this peer a wait of the given scope waits for.
    [[nodiscard]] std::uint32_t ops_in(Scope scope) const noexcept;

    /// A module's state for this peer, made on first use. `State` derives from `ModuleState`, has a constant `module`,
    /// and is constructed from the peer.
    template <class State>
    [[gnu::always_inline]] State& state() {
        if (auto* const found = find_state<State>()) [[likely]] {
            return *found;
        }
        return create_state<State>();
    }
    template <class State>
    [[gnu::noinline]] State& create_state() {
        if (modules.size() <= State::module) modules.resize(State::module + 1);
        modules[State::module] = std::make_unique<State>(*this);
        return *find_state<State>();
    }
    template <class State>
    [[nodiscard]] State* find_state() const noexcept {
        return State::module < modules.size() ? static_cast<State*>(modules[State::module].get()) : nullptr;
    }

    Peer id;
    PeerIndex index;
    PeerIndex source = 0;  // this worker's index at the peer
    Path path;
    std::uint64_t token_out;
    std::uint64_t token_in;
    Status failure;
    std::size_t charged = 0;             // to the backlog
    std::array<std::uint32_t, 4> ops{};  // unfinished, by their scope
    std::uint32_t references = 0;        // from other objects that keep a pointer to it, such as unexpected messages
    Openness openness = Openness::open;
    std::uint64_t our_tag_window;    // bytes of unexpected messages that this worker takes from the peer
    std::uint64_t their_tag_window;  // and that the peer takes from it

    struct {
        bool is_initiator : 1 = false;    // this end connected, and so sends the first frame
        bool is_established : 1 = false;  // a frame has crossed the fabric in each direction
        bool is_announced : 1 = false;    // the program's on_join has run
        bool has_everything : 1 = false;  // the peer has handled all that was sent to it, and is leaving
        bool is_cleaned_up : 1 = false;   // the peer has failed or left, and its operations have been ended
    } connection;

    struct {
        bool heard : 1 = false;
        bool sent : 1 = false;
        bool awaited : 1 = false;     // this worker waits for the peer's shutdown record
        bool is_closing : 1 = false;  // the peer has said so, in a job that cannot quiesce
        bool knows_we_close : 1 = false;
    } shutdown;

    /// The message lane to the peer.
    struct Outgoing {
        /// The blocks that the next frame may have.
        [[nodiscard]] std::uint64_t available() const noexcept {
            return sent - acknowledged < frame_window ? credit.available() : 0;
        }
        /// Whether the peer's backlog is so full that it takes only what handlers send.
        [[nodiscard]] bool is_throttled() const noexcept {
            return program_limit < credit.limit() && credit.spent() >= program_limit;
        }

        SendCredit credit;
        std::uint64_t program_limit = 0;
        std::uint32_t frame_window = 0;
        bool may_request_credit = false;
        std::uint64_t sent = 0;  // frames
        std::uint64_t acknowledged = 0;
    } out;

    /// The message lane from the peer.
    struct Incoming {
        ReceiveCredit credit;
        std::uint64_t program_limit = 0;  // as the peer was last told
        std::uint32_t frame_window = 0;
        bool may_request_credit = false;
        std::uint64_t received = 0;        // frames, with no gap
        std::uint64_t acknowledged = 0;    // `received`, as the peer was last told
        std::uint64_t ack_wanted_for = 0;  // the peer has asked to be told once `received` is this much
    } in;

    struct {
        std::uint32_t bulk_frames = 0;  // send frames that it holds
        std::uint32_t control_frames = 0;
        std::uint32_t awaited = 0;              // frames with an awaited record that have not left yet
        std::array<std::uint8_t, 2> starved{};  // by priority: 1 once refused its first frame, and more with each tick
        bool contacted = false;                 // a frame has gone to it, or come from it
        bool refused = false;                   // the provider has answered "try again", and has taken nothing since
    } link;

    struct {
        Time heard_at{};
        std::uint32_t silence = 0;  // in 2^-30 of the limit on silence
        bool heard_ever = false;
        bool heard_lately = true;  // since the last tick
        bool pinged : 1 = false;   // it has been silent and was asked for a sign of life, which has not come yet
        bool knows_it_failed : 1 = false;
        bool has_failed_us : 1 = false;
        bool is_reported : 1 = false;  // the news that its rank has failed has been passed on
        bool needed : 1 = false;       // a collective sends to it or waits for it
    } liveness;

    struct {
        FrameQueue records;
        std::uint32_t frames = 0;
        std::uint64_t counted_sent = 0;  // see wire::ControlFlags
        std::uint64_t counted_received = 0;
    } control;

    struct {
        SendFrame* open = nullptr;  // the frame that is being packed; it leaves before the backlog
        std::uint32_t open_size = 0;
        std::uint32_t open_room = 0;
        FrameQueue backlog;
        std::byte* run_at = nullptr;  // the header of the last record, if more items may join it
        wire::RecordHeader run;
        std::uint64_t burst = 0;  // the number of the last burst whose first message to the peer has left
        std::uint64_t flush_target = 0;
        Op* open_batch = nullptr;         // a `FetchBatch` that must precede the next record; `resume` posts it
        FrameQueue* fenced = nullptr;     // while a fence is up, where new records wait: see `Fences`
        std::uint64_t fenced_frames = 0;  // that must be acknowledged before the peer's memory is written directly
        std::uint32_t backlog_frames = 0;
        bool streaming = false;  // the last open frame was well filled
        bool cursor_exposed = false;
        bool waiting_for_credit = false;
    } outbox;

    struct {
        FrameQueue held;             // in order, and waiting for their handlers
        FrameQueue early;            // sorted, behind a gap in the sequence
        std::uint32_t fetching = 0;  // large active messages whose handlers must run before any later one's
        bool is_handling = false;    // a handler is reading a frame in its receive buffer, so later ones must be held
    } inbox;

    std::vector<std::unique_ptr<ModuleState>> modules;
};

}  // namespace weft::detail
