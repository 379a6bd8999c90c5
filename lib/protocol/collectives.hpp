#pragma once

#include "base/list.hpp"
#include "protocol/collective.hpp"
#include "protocol/toolkit.hpp"

#include <cstddef>
#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>

namespace weft::detail {

/// The collectives of all of a worker's groups.
class Collectives {
public:
    explicit Collectives(const Toolkit& kit);

    void add_group(const std::shared_ptr<const Roster>& roster);

    /// What has been posted still runs, since the other members wait for it.
    void remove_group(GroupId group);
    [[nodiscard]] bool has_group(GroupId group) const noexcept { return groups_.contains(group); }

    Status post(GroupId group, Assignment assignment, const Completion& completion, Origin origin);

    /// False if the record is malformed.
    bool on_parcel(PeerState& peer, Bytes item, bool offered, bool lost);

    /// `idle` holds this worker's totals if it is idle. Returns how many changed.
    std::size_t advance(const std::optional<Totals>& idle);

    /// Fails the collectives that a peer is part of, or all if it is null.
    void abandon(const PeerState* peer, const Status& status);

    void abandon_group(GroupId group, const Status& status) { groups_.at(group).abandon(status); }
    bool give_up(std::uint64_t id, Code why);
    void explain(Reasons& reasons);

    [[nodiscard]] bool job_is_broken() const { return groups_.at(0).is_broken(); }
    [[nodiscard]] bool running() const noexcept { return !running_.empty(); }
    [[nodiscard]] bool busy() const noexcept {
        return running_.find([](const Collective& collective) { return collective.busy(); }) != nullptr;
    }

private:
    void forget(GroupId group);

    Toolkit kit_;
    std::size_t inline_limit_;
    std::unordered_map<std::uint32_t, Collective> groups_;
    std::unordered_set<std::uint32_t> ended_broken_;  // until their ids are used again
    List<Collective> running_;
};

}  // namespace weft::detail
