#pragma once

#include "base/linked_list.hpp"
#include "engine/channel/control.hpp"
#include "engine/core/block_store.hpp"
#include "engine/core/credit.hpp"
#include "engine/core/module.hpp"
#include "engine/core/peer_table.hpp"
#include "wire/record.hpp"

#include <weft/statistics.hpp>

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace weft::detail {

/// A frame from a known peer. Its body is valid only during the call that it is passed to.
struct InboundFrame {
    PeerState& peer;
    std::uint32_t sequence;
    Bytes body;
    std::uint32_t buffer;  // the transport's receive buffer in which the body lies
    ArrivalTime time;
};

/// What the inbox needs of the module for active messages.
class MessageHandler {
public:
    /// False if the record must wait, until `Inbox::retry_stalled` is called. `may_call` allows the program's code.
    virtual bool handle(const Received& received, bool may_call) = 0;
    /// Runs the handlers of the large messages that have been fetched, and returns how many.
    virtual std::size_t handle_fetched() = 0;

protected:
    ~MessageHandler() = default;
};

/// The receiving half of the message lane. It puts each peer's frames in order, and passes their records to the modules
/// at once. Active messages are handled where they lie, unless they must wait: for an earlier large message, say, or
/// for a turn that may run handlers. Their frame is then copied out and held against its sender's credit, so that the
/// receive buffers always turn over.
class Inbox final : private CreditPool::Granter {
public:
    Inbox(Control& control, PeerTable& peers, BlockStore& store, const ModuleTable& modules, const Limits& limits,
          Statistics& statistics);

    void set_handler(MessageHandler& handler) noexcept { handler_ = &handler; }

    void accept(const InboundFrame& frame, bool may_call) {
        if (!accept_single(frame, may_call)) accept_any(frame, may_call);
    }

    /// Takes in the frames that were early and no longer are. A dynamic peer's all are, until it has been announced.
    void catch_up(PeerState& peer);

    /// Handles what is held and can go on, and returns how much that was. It runs the program's code.
    std::size_t drain();
    [[nodiscard]] bool can_drain() const noexcept { return !ready_.empty() || retry_; }

    /// The same for a turn that may not run the program's code. It starts to fetch the large messages that need none.
    std::size_t advance_held();
    [[nodiscard]] bool can_advance_held() const noexcept { return may_advance_ && !is_draining_; }
    /// Call when something has happened that a held record, or a fetched message, may be waiting for.
    void retry_stalled() noexcept { retry_ = may_advance_ = true; }

    bool on_credit_request(PeerState& peer, std::uint64_t limit);
    void add_shared_credit(std::uint64_t blocks) { credit_.add(blocks); }
    void on_peer_failure(PeerState& peer);

    /// Whether anything from the peer has yet to be handled.
    [[nodiscard]] static bool has_input(const PeerState& peer) noexcept {
        return has_frame_ahead(peer) || !peer.inbox.early.empty() || peer.inbox.fetching != 0;
    }

private:
    [[nodiscard]] static bool has_frame_ahead(const PeerState& peer) noexcept {
        return !peer.inbox.held.empty() || peer.inbox.is_handling;
    }
    void consider_grant(ReceiveCredit& credit) override { control_.consider_ack(credit.sender()); }
    bool accept_single(const InboundFrame& frame, bool may_call);
    void accept_any(const InboundFrame& frame, bool may_call);
    void pass_to_module(const Received& received);
    Bytes pass_to_modules(PeerState& peer, Bytes records, ArrivalTime time);
    Bytes handle(const InboundFrame& frame, Bytes records, bool may_call);
    void release_or_hold(const InboundFrame& frame, std::size_t unhandled, StoredFrame* previous);
    void take_early(PeerState& peer);
    /// Returns how many frames it has got on with, and whether a record must wait.
    std::pair<std::size_t, bool> handle_held(PeerState& peer, bool may_call);
    StoredFrame& store(const InboundFrame& frame, std::uint64_t sequence);
    void store_early(const InboundFrame& frame, std::uint64_t sequence);
    void drop(PeerState& peer, StoredFrame& frame);

    Control& control_;
    PeerTable& peers_;
    BlockStore& store_;
    const ModuleTable& modules_;
    Statistics& statistics_;
    MessageHandler* handler_ = nullptr;
    CreditPool credit_;
    std::vector<std::byte> scratch_;        // a held frame, in one piece again
    std::vector<std::byte> early_scratch_;  // an early one, which the helper may take while a handler reads the other
    // A peer with held frames is in one of these two lists.
    LinkedList<PeerState, PeerLists::HeldInput> ready_;
    LinkedList<PeerState, PeerLists::HeldInput> stalled_;
    bool retry_ = false;
    bool may_advance_ = false;  // like `retry_`, for `advance_held`
    bool is_draining_ = false;
};

}  // namespace weft::detail
