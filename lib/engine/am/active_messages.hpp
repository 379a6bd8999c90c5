#pragma once

#include "engine/am/calls.hpp"
#include "engine/am/handlers.hpp"
#include "engine/am/large_receives.hpp"
#include "engine/am/sends.hpp"
#include "engine/channel/channel.hpp"
#include "engine/core/module.hpp"

namespace weft::detail {

/// The module for active messages and calls. It decides, for each record that the inbox has, whether it can be handled
/// now, and passes it to the part that does so.
class ActiveMessages final : public Module, private MessageHandler {
public:
    ActiveMessages(ModuleTable& table, BiasedLock& lock, Transport& transport, const Limits& limits, PeerTable& peers,
                   const Groups& groups, Ops& ops, Backlog& backlog, ErrorQueue& errors, Channel& channel,
                   Rendezvous& rendezvous, Statistics& statistics);

    bool on_control(const Received& received) override;
    void on_tick() override { large_receives_.set_aside_stalled(); }
    [[nodiscard]] bool needs_tick() const override { return large_receives_.has_line(); }

    Handlers handlers;
    MessageSends sends;
    Calls calls;

private:
    bool handle(const Received& received, bool may_call) override;
    bool handle_any(const Received& received, bool may_call);
    bool handle_eager(const Received& received);
    std::size_t handle_fetched() override { return large_receives_.deliver(); }

    PeerTable& peers_;
    const Groups& groups_;
    const Backlog& backlog_;
    LargeReceives large_receives_;
};

}  // namespace weft::detail
