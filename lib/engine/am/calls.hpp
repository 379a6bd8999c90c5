#pragma once

#include "engine/am/handlers.hpp"
#include "engine/am/sends.hpp"
#include "engine/channel/channel.hpp"
#include "engine/core/ops.hpp"
#include "engine/rendezvous/rendezvous.hpp"

#include <weft/call.hpp>

#include <cstddef>
#include <cstdint>

namespace weft::detail {

class Calls;

/// Where the reply to the call that is being handled goes.
struct ReplyTo {
    Calls& calls;
    PeerState& peer;
    std::uint64_t call;
};

/// Both sides of calls. A call is an active message. Its caller sets room aside for the result, so the reply needs no
/// credit, and travels on the control lane.
class Calls {
public:
    Calls(Ops& ops, const Backlog& backlog, Channel& channel, Rendezvous& rendezvous, MessageSends& sends,
          Handlers& handlers) noexcept
        : ops_(ops),
          backlog_(backlog),
          channel_(channel),
          rendezvous_(rendezvous),
          sends_(sends),
          handlers_(handlers) {}

    // The caller's side.
    Status post(PeerState& peer, GroupId group, const CallBytes& request, const Post& call);
    bool on_reply(const Received& received);

    // The handler's side.

    /// False while so many replies wait for the peer that its next call should not be handled.
    [[nodiscard]] static bool may_answer(const PeerState& peer) noexcept;
    /// Runs the handler and replies, with the result or with what went wrong.
    void answer(PeerState& peer, std::uint32_t subject, const wire::am::CallHeader& call, Batch batch);
    void reply(PeerState& peer, std::uint64_t call, Bytes result);

private:
    class Call;
    class LargeReply;

    Ops& ops_;
    const Backlog& backlog_;
    Channel& channel_;
    Rendezvous& rendezvous_;
    MessageSends& sends_;
    Handlers& handlers_;
    std::uint64_t last_burst_ = 0;  // in which a reply was sent at once
};

}  // namespace weft::detail
