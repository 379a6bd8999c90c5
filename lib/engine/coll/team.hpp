#pragma once

#include "engine/coll/schedule.hpp"

#include <algorithm>
#include <bit>

namespace weft::detail {

/// The members that take part in one level of a collective: those of one host, or one leader from each host. Each has a
/// place, counted from the team's root, and a binomial tree joins the places.
class Team {
public:
    /// The members of this one's host. Their root is the collective's if that is among them, and otherwise the first.
    static Team of_host(GroupLayout members, std::uint32_t root) noexcept {
        const std::uint32_t first = members.own / members.per_host * members.per_host;
        const std::uint32_t size = std::min(members.per_host, members.size - first);
        const std::uint32_t leader = root - first < size ? root : first;
        return {first, 1, size, leader, members.own};
    }
    /// The roots of those teams, of which this member must be one.
    static Team of_leaders(GroupLayout members, std::uint32_t root) noexcept {
        return {0, members.per_host, (members.size + members.per_host - 1) / members.per_host, root, members.own};
    }

    [[nodiscard]] std::uint32_t member_at(std::uint32_t at) const noexcept {
        return at == 0 ? root_ : first_ + (at + root_index_) % size * stride_;
    }
    /// This member's subtree has the places from its own to before `place + span()`, as far as those exist.
    [[nodiscard]] std::uint32_t span() const noexcept {
        return place == 0 ? std::bit_ceil(size) : 1U << static_cast<unsigned>(std::countr_zero(place));
    }
    /// Whether the place `bit` after this member's is a child of it. `bit` is a power of two.
    [[nodiscard]] bool has_child(std::uint32_t bit) const noexcept { return bit < span() && place + bit < size; }
    [[nodiscard]] std::uint32_t parent() const noexcept { return member_at(place - span()); }

    std::uint32_t size;
    std::uint32_t place = 0;

private:
    Team(std::uint32_t first, std::uint32_t stride, std::uint32_t count, std::uint32_t root, std::uint32_t own) noexcept
        : size(count), first_(first), stride_(stride), root_(root), root_index_((root - first) / stride) {
        place = ((own - first) / stride + size - root_index_) % size;
    }

    std::uint32_t first_;
    std::uint32_t stride_;
    std::uint32_t root_;
    std::uint32_t root_index_;
};

}  // namespace weft::detail
