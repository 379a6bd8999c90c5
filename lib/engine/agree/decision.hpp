#pragma once

#include "engine/agree/records.hpp"
#include "engine/core/groups.hpp"

#include <cstdint>
#include <map>
#include <vector>

namespace weft::detail {

/// A member's vote, as its coordinator keeps it.
struct MemberVote {
    wire::agree::Vote vote;
    std::vector<std::uint32_t> failed = {};  // members
};

/// The outcome of an agreement.
struct Decision {
    /// `votes` has each member but those that `is_failed`. The members that a voter names have failed too, so of two
    /// that have lost the link between them only the first remains.
    static Decision from(const std::map<std::uint32_t, MemberVote>& votes, std::vector<bool> is_failed) {
        Decision decision;
        for (const auto& [member, cast] : votes) {
            if (is_failed[member]) continue;
            for (const std::uint32_t other : cast.failed) is_failed[other] = true;
        }
        for (std::uint32_t member = 0; member < is_failed.size(); ++member) {
            const wire::agree::Vote vote =
                is_failed[member] ? wire::agree::Vote{wire::agree::objects, 0} : votes.at(member).vote;
            decision.flags |= vote.flags;
            if (decision.runs.empty() || decision.runs.back().id != vote.id) decision.runs.push_back({0, vote.id});
            ++decision.runs.back().count;
        }
        return decision;
    }

    [[nodiscard]] bool has(wire::agree::Flag flag) const noexcept { return (flags & flag) != 0; }

    /// Calls `visit(member, id)` for each of the first `size` members.
    template <class Visit>
    void for_each_member(std::uint32_t size, Visit visit) const {
        std::uint32_t member = 0;
        for (const wire::agree::Run run : runs) {
            for (std::uint32_t left = run.count; left != 0 && member != size; --left)
                visit(member++, static_cast<GroupId>(run.id));
        }
    }

    std::uint64_t flags = 0;
    std::vector<wire::agree::Run> runs = {};
};

}  // namespace weft::detail
