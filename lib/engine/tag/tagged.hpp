#pragma once

#include "engine/channel/channel.hpp"
#include "engine/core/module.hpp"
#include "engine/tag/receives.hpp"
#include "engine/tag/sends.hpp"

#include <functional>
#include <utility>

namespace weft::detail {

/// The module for tagged messages. It decodes their records, and passes each to the sender's or the receiver's side.
class Tagged final : public Module {
public:
    Tagged(ModuleTable& table, const Limits& limits, PeerTable& peers, const Groups& groups, Ops& ops,
           const Backlog& backlog, ErrorQueue& errors, Channel& channel, Rendezvous& rendezvous, Statistics& statistics,
           std::function<bool()> is_in_collective)
        : Module(table, wire::tag::module, wire::tag::label_of),
          sends(ops, backlog, channel.outbox, channel.control, channel.departures, rendezvous, statistics,
                limits.tag_budget),
          receives(peers, groups, ops, errors, channel.control, rendezvous, statistics, limits.tag_budget),
          peers_(peers),
          is_in_collective_(std::move(is_in_collective)) {}

    bool on_message(const Received& received) override;
    bool on_control(const Received& received) override;
    void on_peer_failure(PeerState& peer, bool /*is_error*/) override { receives.on_peer_failure(peer); }
    void on_group_removed(GroupId group) override;
    void on_group_revoked(const RankMap& group, const Status& status) override {
        sends.end_revoked(group, status);
        receives.end_revoked(group.id, status);
    }
    void on_closing() override { receives.grants.on_closing(); }
    void on_disconnecting(PeerState& peer) override { receives.drop_rendezvous_from(peer); }
    void on_tick() override;
    [[nodiscard]] bool needs_tick() const override { return sends.has_blocked(); }
    void explain(Explanation& explanation) override;

    TagSends sends;
    TagReceives receives;

private:
    bool on_any_message(const Received& received);
    PeerTable& peers_;
    std::function<bool()> is_in_collective_;
};

}  // namespace weft::detail
