#pragma once

#include "engine/agree/decision.hpp"
#include "engine/channel/channel.hpp"
#include "engine/core/module.hpp"
#include "engine/core/ops.hpp"

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>

namespace weft::detail {

/// The module by which the surviving members of a group come to one decision, however many die meanwhile.
///
/// Each member sends its vote to the coordinator, which is the first member that it does not know to have failed. The
/// coordinator waits for a vote from every live member, decides, and tells them all. If it dies, some may have heard
/// the decision and gone on. So the next one asks every member, and a member that knows the decision answers with that.
/// Being asked shows a member that the earlier coordinators have failed, and it then ignores their late records.
class Agreements final : public Module {
public:
    Agreements(ModuleTable& modules, PeerTable& peers, Groups& groups, Ops& ops, Channel& channel)
        : Module(modules, wire::agree::module, wire::agree::label_of),
          modules_(modules),
          peers_(peers),
          groups_(groups),
          ops_(ops),
          channel_(channel) {}

    /// Once the operation has ended well, `last_decision` gives its result. A vote that `objects` revokes the group.
    Status post(const RankMap& group, wire::agree::Vote vote, const Post& call);
    [[nodiscard]] const Decision& last_decision(GroupId group) const { return states_.at(group).last; }
    /// True from when the group is revoked until this member's agreement has ended.
    [[nodiscard]] bool is_revoked(GroupId group) noexcept {
        const auto found = states_.empty() ? states_.end() : states_.find(group);
        return found != states_.end() && found->second.round().is_revoked;
    }
    /// The same as a failure.
    Status check_revoked(GroupId group);

    bool on_control(const Received& received) override;
    void on_peer_failure(PeerState& peer, bool is_error) override;
    void on_group_added(const std::shared_ptr<const RankMap>& group) override { states_.erase(group->id); }
    void on_group_removed(GroupId group) override;
    void on_closing() override;
    void on_tick() override;
    [[nodiscard]] bool needs_tick() const override;

private:
    class Agreement;

    /// What a member knows of one agreement.
    struct Round {
        std::map<std::uint32_t, MemberVote> votes;        // by member
        std::map<PeerIndex, wire::agree::Header> askers;  // who waits for this member, and the header of the answer
        std::optional<std::uint32_t> voted_at;
        std::uint32_t first_missing = 0;  // as the coordinator: the members before it have voted or failed
        bool has_queried = false;
        bool is_revoked = false;
        bool has_revoked = false;                // and told the others
        std::map<PeerIndex, Decision> incoming;  // whose fragments are arriving
    };

    /// It outlives its group, since a member may have missed the last decision.
    struct State {
        Round& round() noexcept { return rounds[number % 2]; }

        std::uint64_t number = 0;     // of the agreement that is running, or is next
        std::array<Round, 2> rounds;  // another member can be one ahead
        Decision last;
        Agreement* running = nullptr;
    };

    [[nodiscard]] bool has_failed(const RankMap& group, std::uint32_t member) noexcept;
    std::uint32_t coordinator_of(const RankMap& group) noexcept;
    void send(const RankMap& group, std::uint32_t member, wire::Kind kind, std::uint64_t number);
    void send(PeerState& peer, const wire::agree::Header& header, const Decision& decision);
    void send_vote(const RankMap& group, const State& state, std::uint32_t coordinator, wire::agree::Vote vote);

    void advance(const RankMap& group, State& state);
    bool has_all_votes(const RankMap& group, State& state);
    void decide(const RankMap& group, State& state, Decision decision);
    bool leaves_out(const RankMap& group, const Decision& decision);
    void revoke(const RankMap& group, std::uint64_t number, Round& round, bool tells_others);
    void revoke_here(const RankMap& group);
    void fail(const RankMap& group, std::uint32_t member, std::string_view reason);
    void excuse(State& state);

    bool on_record(const Received& received, const RankMap& group, State& state, const wire::agree::Header& header);
    bool on_decision(const Received& received, const RankMap& group, State& state);

    const ModuleTable& modules_;
    PeerTable& peers_;
    Groups& groups_;
    Ops& ops_;
    Channel& channel_;
    std::unordered_map<std::uint32_t, State> states_;  // of the groups that have had an agreement
};

}  // namespace weft::detail
