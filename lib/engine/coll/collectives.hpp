#pragma once

#include "engine/coll/group_collectives.hpp"
#include "engine/core/module.hpp"

#include <weft/statistics.hpp>

#include <cstdint>
#include <list>
#include <memory>
#include <unordered_map>

namespace weft::detail {

/// The module for collectives. It keeps the state of each of a worker's groups, and passes their records to it.
class Collectives final : public Module {
public:
    /// `common.idle_totals` gives the totals of the rest of the worker.
    Collectives(ModuleTable& table, GroupCollectives::Common common, const Groups& groups, Statistics& statistics);

    /// Whether the id is in use. A destroyed group keeps its id until the collectives that it had posted have ended.
    [[nodiscard]] bool has_group(GroupId group);

    Status post(GroupId group, CollectiveArgs args, const Post& call);
    /// See `GroupCollectives::run_at_once`.
    bool run_at_once(GroupId group, const CollectiveArgs& args, unsigned looks) {
        if (common_.peers.stage != Stage::open || !of(group).run_at_once(args, looks)) return false;
        ++statistics_.collectives;
        return true;
    }

    /// Fails every collective of the group from now on, on all of its members.
    void break_group(GroupId group, const Status& status);
    /// Fails the collectives of the other groups that this worker has not posted yet, on all of their members.
    void abandon_groups();
    [[nodiscard]] bool is_running() const noexcept;

    /// The group in which the job closes: its own, until a shrink gives a group of all its survivors.
    [[nodiscard]] const GroupCollectives& survivors() const noexcept { return *survivors_; }

    bool on_control(const Received& received) override;
    void on_peer_failure(PeerState& peer, bool is_error) override;
    void on_group_added(const std::shared_ptr<const RankMap>& members) override;
    void on_group_shrunk(const RankMap& from, const RankMap& to) override;
    void on_group_removed(GroupId group) override { retire_if_unused(group); }
    void on_group_revoked(const RankMap& group, const Status& status) override {
        of(group.id).abort({.and_later = 1}, status);
    }
    void on_tick() override;
    [[nodiscard]] bool needs_tick() const override;

private:
    GroupCollectives& of(GroupId group) { return group == 0 ? *job_ : by_group_.at(group); }
    bool on_step(PeerState& peer, const StepArrival& arrival);
    bool on_abort(const PeerState& peer, wire::coll::Abort abort, Bytes reason);
    void retire_if_unused(GroupId group);
    void forget_idle();

    GroupCollectives::Common common_;
    const Groups& groups_;
    Statistics& statistics_;

    std::unordered_map<std::uint32_t, GroupCollectives> by_group_;
    GroupCollectives* job_ = nullptr;
    GroupCollectives* survivors_ = nullptr;  // it outlives the program's `Group`
    LinkedList<GroupCollectives> running_;   // and some that have finished since they were last looked at
    /// For each destroyed group, the first call for which a step is a mistake of the program's.
    std::unordered_map<std::uint32_t, std::uint64_t> retired_;
    /// The latest of those groups, newest first. They still answer a member that is late and has made another call.
    std::list<decltype(by_group_)::node_type> lately_retired_;
};

}  // namespace weft::detail
