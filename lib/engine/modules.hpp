#pragma once

#include "engine/agree/agreements.hpp"
#include "engine/am/active_messages.hpp"
#include "engine/coll/collectives.hpp"
#include "engine/rma/one_sided.hpp"
#include "engine/tag/tagged.hpp"

namespace weft::detail {

/// What the engine offers a kind of operation. Each takes only the parts that it uses.
struct EngineParts {
    ModuleTable& table;
    BiasedLock& lock;
    Transport& transport;
    const Limits& limits;
    PeerTable& peers;
    Groups& groups;
    Ops& ops;
    Backlog& backlog;
    ErrorQueue& errors;
    Channel& channel;
    Rendezvous& rendezvous;
    Statistics& statistics;
    IdleTotals idle_totals;
};

/// The table of the kinds of operation, with a row for each. No kind includes another, so where one needs another, its
/// row connects the two.
struct Modules {
    EngineParts parts;

    ActiveMessages am =
        ActiveMessages(parts.table, parts.lock, parts.transport, parts.limits, parts.peers, parts.groups, parts.ops,
                       parts.backlog, parts.errors, parts.channel, parts.rendezvous, parts.statistics);
    Tagged tag = Tagged(parts.table, parts.limits, parts.peers, parts.groups, parts.ops, parts.backlog, parts.errors,
                        parts.channel, parts.rendezvous, parts.statistics, [this] { return coll.is_running(); });
    OneSided rma =
        OneSided(parts.table, parts.transport, parts.peers, parts.ops, parts.backlog, parts.errors, parts.channel,
                 parts.rendezvous, parts.statistics, [this](PeerState& peer, const PutNotification& notification) {
                     am.sends.post_notification(peer, notification.subject, notification.immediate);
                 });
    Collectives coll = Collectives(parts.table,
                                   {parts.transport, parts.peers, parts.ops, parts.errors, parts.channel.control,
                                    parts.rendezvous, parts.limits.has_helper, parts.idle_totals},
                                   parts.groups, parts.statistics);
    Agreements agree = Agreements(parts.table, parts.peers, parts.groups, parts.ops, parts.channel);
};

}  // namespace weft::detail
