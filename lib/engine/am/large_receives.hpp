#pragma once

#include "base/linked_list.hpp"
#include "engine/am/calls.hpp"
#include "engine/am/handlers.hpp"
#include "engine/am/peer_messages.hpp"
#include "engine/channel/channel.hpp"
#include "engine/core/ops.hpp"
#include "engine/rendezvous/rendezvous.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

namespace weft::detail {

/// The receiver's side of large payloads and of messages with buffers. It finds memory for each message, from the
/// handler's placement callback or by allocating, and starts the rendezvous. Several messages are fetched at once, and
/// their handlers run in the order sent.
class LargeReceives {
public:
    LargeReceives(Ops& ops, Channel& channel, Rendezvous& rendezvous, Handlers& handlers, Calls& calls,
                  ErrorQueue& errors, Statistics& statistics, std::size_t allocation_limit) noexcept
        : ops_(ops),
          channel_(channel),
          rendezvous_(rendezvous),
          handlers_(handlers),
          calls_(calls),
          errors_(errors),
          statistics_(statistics),
          allocation_limit_(allocation_limit) {}

    /// `pending` if the record must wait: for earlier ones to be handled, or for a turn that may run the program's
    /// code. A failure if it is malformed.
    Status on_record(const Received& received, bool may_call);

    /// Call when the peer's record must wait for a reason other than memory, so that it keeps no other peer waiting.
    void leave_line(const PeerState& peer) noexcept;

    /// Call on each tick. While some message waits for memory, those whose senders have stopped are moved to a second
    /// budget, as large as the first.
    void set_aside_stalled();
    [[nodiscard]] bool has_line() const noexcept { return first_in_line_ != nullptr; }

    /// Runs the handlers of the messages that are whole and next in order, and returns how many.
    std::size_t deliver();

private:
    /// A message, from its record until its handler has run.
    struct Message {
        [[nodiscard]] const wire::am::CallHeader* call() const noexcept { return as_call ? &*as_call : nullptr; }

        wire::am::LargeHeader header;
        std::optional<wire::am::CallHeader> as_call;
        std::uint32_t subject = 0;
        ArrivalTime arrived;
        std::vector<std::byte> inline_payload = {};
        std::vector<std::span<std::byte>> places = {};  // for each buffer, or one for a large payload
        std::shared_ptr<const void> allocation = {};    // null if the program placed it
        std::size_t charge = 0;                         // against the allocation limit
    };

    /// What is needed only until the fetching starts.
    struct Draft {
        Message message;
        std::vector<Rts> list = {};
        std::vector<std::size_t> sizes = {};                     // of the places
        std::vector<std::shared_ptr<RegionState>> regions = {};  // likewise; a later callback may close one
    };

    class Incoming;
    class ListFetch;

    std::optional<Bytes> fetch_list(PeerState& peer, const Rts& rts);
    Status accept(PeerState& peer, Message message, Bytes list, bool may_call);
    Status find_memory(PeerState& peer, Draft& draft, bool may_call);
    bool has_room(PeerState& peer, std::size_t charge);
    Status place_when_free(const PeerState& peer, Draft& draft, const Handlers::Entry& entry);
    Status place(const PeerState& peer, Draft& draft, const Handlers::Entry& entry);
    Status allocate(const PeerState& peer, Draft& draft, std::size_t size);
    void start(PeerState& peer, Draft& draft);
    void report_loss(const PeerState& peer, const Message& message, std::size_t size, const Status& cause);
    void run_handler(Incoming& incoming);

    Ops& ops_;
    Channel& channel_;
    Rendezvous& rendezvous_;
    Handlers& handlers_;
    Calls& calls_;
    ErrorQueue& errors_;
    Statistics& statistics_;
    std::size_t allocation_limit_;
    LinkedList<PeerMessages> fetched_;    // peers of which a message has been fetched
    std::vector<const Message*> placed_;  // those that are in the program's memory, and have not been handled
    std::unordered_map<PeerIndex, Draft> overlapping_;  // each has been given memory that one of those is in
    std::size_t incoming_ = 0;
    std::size_t allocated_ = 0;
    std::size_t set_aside_ = 0;
    std::size_t jamming_ = 0;  // stalled messages that the second budget has no room for
    std::size_t list_bytes_ = 0;
    const PeerState* first_in_line_ = nullptr;  // for an allocation
};

}  // namespace weft::detail
