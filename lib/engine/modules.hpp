#pragma once

#include "engine/agree/agreements.hpp"
#include "engine/am/active_messages.hpp"
#include "engine/channel/records.hpp"
#include "engine/coll/collectives.hpp"
#include "engine/rma/one_sided.hpp"
#include "engine/tag/tagged.hpp"

// The table of the kinds of operation. A new kind is a folder with a `Module` and its records, and a row in each of the
// lists below. It takes the next number, and `label_of` does not compile if two have the same. Records and failures
// reach the modules through `Module`, but for active messages' `MessageHandler`. No module includes another.
namespace weft::detail {

struct Modules {
    Modules(ModuleTable& table, BiasedLock& lock, Transport& transport, const Limits& limits, PeerTable& peers,
            Groups& groups, Ops& ops, Backlog& backlog, ErrorQueue& errors, Channel& channel, Rendezvous& rendezvous,
            Statistics& statistics, IdleTotals idle_totals)
        : am(lock, transport, limits, peers, groups, ops, backlog, errors, channel, rendezvous, statistics),
          tag(limits, peers, groups, ops, backlog, errors, channel, rendezvous, statistics,
              [this] { return coll.is_running(); }),
          rma(transport, peers, ops, backlog, errors, channel, rendezvous, statistics,
              [this](PeerState& peer, const PutNotification& notification) {
                  am.sends.post_notification(peer, notification.subject, notification.immediate);
              }),
          coll({transport, peers, ops, errors, channel.control, rendezvous, limits.has_helper, std::move(idle_totals)},
               groups, statistics),
          agree(table, peers, groups, ops, channel) {
        table[wire::channel::module] = &channel;
        table[wire::rendezvous::module] = &rendezvous;
        table[wire::am::module] = &am;
        table[wire::tag::module] = &tag;
        table[wire::rma::module] = &rma;
        table[wire::coll::module] = &coll;
        table[wire::agree::module] = &agree;
    }

    /// What a trace calls a frame that begins with a record of this kind.
    static constexpr const char* label_of(wire::Kind kind) noexcept {
        switch (wire::module_of(kind)) {
            case wire::channel::module: return wire::channel::label_of(kind);
            case wire::rendezvous::module: return wire::rendezvous::label_of(kind);
            case wire::am::module: return wire::am::label_of(kind);
            case wire::tag::module: return wire::tag::label_of(kind);
            case wire::rma::module: return wire::rma::label_of(kind);
            case wire::coll::module: return wire::coll::label_of(kind);
            case wire::agree::module: return wire::agree::label_of(kind);
            default: return "control";
        }
    }

    ActiveMessages am;
    Tagged tag;
    OneSided rma;
    Collectives coll;
    Agreements agree;
};

}  // namespace weft::detail
