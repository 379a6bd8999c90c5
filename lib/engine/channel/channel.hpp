#pragma once

#include "base/log.hpp"
#include "engine/channel/control.hpp"
#include "engine/channel/departures.hpp"
#include "engine/channel/inbox.hpp"
#include "engine/channel/link.hpp"
#include "engine/channel/liveness.hpp"
#include "engine/channel/outbox.hpp"
#include "engine/channel/shutdown.hpp"
#include "engine/core/module.hpp"

#include <cstddef>

namespace weft::detail {

/// A reliable, flow-controlled channel to each peer, over a transport that may reorder frames. It has two lanes:
/// messages, which arrive in order and need credit, and control records, which are processed as they arrive.
///
/// This class receives from the transport, and passes each control record to its module. Its parts do the rest, and the
/// modules use those directly.
class Channel final : public Module, private TransportEvents {
public:
    Channel(Transport& transport, const Limits& limits, PeerTable& peers, Ops& ops, Backlog& backlog,
            ErrorQueue& errors, ModuleTable& modules, Statistics& statistics, Log log);

    /// Takes a batch of what has arrived, and returns how many events that was. Handlers run if the program is present.
    /// A wait in the middle of a burst takes a whole batch, or a program that goes on sending would starve its peers.
    std::size_t poll(bool ends_burst) {
        is_waiting = peers_.presence == Presence::waiting && ends_burst;
        const std::size_t events = transport_.poll(*this);
        return link.has_loopback() ? events + link.deliver_loopback(*this) : events;
    }

    /// A connection is established once a hello has crossed the fabric each way. Sending it again does no harm.
    void send_hello(PeerState& peer);

    /// The failure of a peer that had not acknowledged all that was sent to it, once.
    Status take_loss() noexcept { return std::exchange(loss_, {}); }
    [[nodiscard]] bool has_loss() const noexcept { return loss_.failed(); }
    void drop_loss(const Status& failure) noexcept {
        if (loss_.message() == failure.message()) loss_ = {};
    }

    bool on_control(const Received& received) override;
    void on_peer_failure(PeerState& peer, bool is_error) override;
    void on_tick() override { link.feed_starved(); }
    [[nodiscard]] bool needs_tick() const override { return link.has_starved(); }
    void explain(Explanation& explanation) override;

    Time now{};  // as the engine was last told
    BlockStore store;
    Link link;
    Control control;
    Outbox outbox;
    Inbox inbox;
    Liveness liveness;
    Departures departures;
    Shutdown shutdown;

private:
    void on_frame(const IncomingFrame& arrival) override;
    void on_error(const Status& status) override;
    void on_loss(const Status& status) override;
    void on_peer_failure(PeerIndex peer, const Status& status) override;

    [[nodiscard]] ArrivalTime time_of(const IncomingFrame& arrival) const noexcept;
    void receive(wire::Lane lane, const InboundFrame& frame);
    void receive_observed(wire::Lane lane, const InboundFrame& frame);
    void receive_control(wire::Lane lane, const InboundFrame& frame);

    Transport& transport_;
    PeerTable& peers_;
    const Backlog& backlog_;
    ErrorQueue& errors_;
    const ModuleTable& modules_;
    Statistics& statistics_;
    Log log_;
    Status loss_;
};

}  // namespace weft::detail
