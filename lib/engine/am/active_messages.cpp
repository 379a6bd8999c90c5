#include "engine/am/active_messages.hpp"

namespace weft::detail {

ActiveMessages::ActiveMessages(ModuleTable& table, BiasedLock& lock, Transport& transport, const Limits& limits,
                               PeerTable& peers, const Groups& groups, Ops& ops, Backlog& backlog, ErrorQueue& errors,
                               Channel& channel, Rendezvous& rendezvous, Statistics& statistics)
    : Module(table, wire::am::module, wire::am::label_of),
      handlers(lock, transport, limits, peers, groups, backlog, errors, statistics),
      sends(ops, backlog, channel.outbox, channel.departures, rendezvous, statistics),
      calls(ops, backlog, channel, rendezvous, sends, handlers, errors, limits.allocation_limit),
      peers_(peers),
      groups_(groups),
      backlog_(backlog),
      large_receives_(ops, channel, rendezvous, handlers, calls, errors, statistics, limits.allocation_limit) {
    channel.inbox.set_handler(*this);
}

bool ActiveMessages::on_control(const Received& received) {
    return (received.kind() == wire::am::reply || received.kind() == wire::am::large_reply) && calls.on_reply(received);
}

bool ActiveMessages::handle(const Received& received, bool may_call) {
    const PeerState& peer = received.peer;
    if (received.kind() != wire::am::messages || group_of(received.subject()) != 0 || !may_call ||
        !groups_.ending_phases.empty() || peer.inbox.fetching != 0 || peer.is_dynamic()) [[unlikely]] {
        return handle_any(received, may_call);
    }
    handlers.dispatch(received);
    return true;
}

[[gnu::noinline]] bool ActiveMessages::handle_any(const Received& received, bool may_call) {
    PeerState& peer = received.peer;
    const wire::Kind kind = received.kind();
    const GroupId group = group_of(received.subject());
    if (peer.is_dynamic() && group != 0) {
        peers_.malformed(peer, "it names a group, and belongs to none");
        return true;
    }
    if (backlog_.throttles(peer) || (group != 0 && groups_.is_dormant(group)) || groups_.is_in_next_phase(peer.index)) {
        large_receives_.leave_line(peer);
        return false;
    }

    bool is_valid = true;
    if (kind >= wire::am::large && kind <= wire::am::large_indirect) {
        const Status status = large_receives_.on_record(received, may_call);
        if (status.pending()) return false;
        is_valid = status.done();
    } else {
        if (!may_call || peer.inbox.fetching != 0 || (kind == wire::am::call && !Calls::may_answer(peer))) return false;
        is_valid = handle_eager(received);
    }
    if (!is_valid) {
        peers_.malformed(peer, "a record of kind ", int{kind}, " and ", received.item().size(),
                         " bytes is not a message, or its sizes do not add up");
    }
    return true;
}

bool ActiveMessages::handle_eager(const Received& received) {
    PayloadOwner owner = handlers.owner_of(received.time, received.buffer);
    const auto batch_of = [&](Bytes payload, std::optional<std::uint32_t> immediate) {
        return Batch{received.peer.id, immediate, false, payload.data(), payload.size(), 1, 0, &owner};
    };
    switch (received.kind()) {
        case wire::am::messages: handlers.dispatch(received); return true;
        case wire::am::with_immediate:
            return received.decode_with_data<wire::Immediate>([&](wire::Immediate immediate, Bytes payload) {
                handlers.dispatch(received.subject(), batch_of(payload, immediate.get()));
                return true;
            });
        case wire::am::call:
            return received.decode_with_data<wire::am::CallHeader>([&](const auto& call, Bytes argument) {
                calls.answer(received.peer, received.subject(), call, batch_of(argument, {}));
                return true;
            });
        default: return false;
    }
}

}  // namespace weft::detail
