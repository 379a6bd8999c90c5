#pragma once

#include "transport/transport.hpp"

#include <weft/message.hpp>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace weft::detail {

/// 0 is the whole job. Each member of another group chooses its own id for it.
using GroupId = std::uint16_t;

/// A record names a handler by its group's id above its own.
constexpr std::uint32_t subject_of(GroupId group, HandlerId handler) noexcept {
    return std::uint32_t{group} << 16U | handler;
}
constexpr GroupId group_of(std::uint32_t subject) noexcept {
    return static_cast<GroupId>(subject >> 16U);
}
constexpr HandlerId handler_of(std::uint32_t subject) noexcept {
    return static_cast<HandlerId>(subject);
}

/// Maps a group's member indices to peers and back. The whole job needs no table, since there the two are the same.
struct RankMap {
    RankMap(PeerIndex self, std::uint32_t workers) : size(workers), own(self) {}
    RankMap(PeerIndex self, std::vector<PeerIndex> workers, std::vector<GroupId> their_ids);

    [[nodiscard]] PeerIndex member(std::uint32_t index) const noexcept { return id == 0 ? index : members[index]; }
    [[nodiscard]] std::optional<std::uint32_t> index_of(PeerIndex peer) const noexcept {
        if (id != 0) return look_up(peer);
        return peer < size ? std::optional(peer) : std::nullopt;
    }
    [[nodiscard]] std::optional<std::uint32_t> look_up(PeerIndex peer) const noexcept;

    /// The id by which a member knows the group, and which records for that member carry.
    [[nodiscard]] GroupId id_at(PeerIndex peer) const {
        if (id == 0) [[likely]] {
            return 0;
        }
        return ids[look_up(peer).value()];
    }

    GroupId id = 0;
    std::uint32_t size;
    std::uint32_t own = 0;
    bool reuses_id = false;  // some member has had another group with its id for this one
    std::vector<PeerIndex> members;
    std::vector<GroupId> ids;
    std::unordered_map<PeerIndex, std::uint32_t> indices;
};

/// The groups that this worker's program holds.
class Groups {
public:
    static constexpr std::uint64_t most = 65535;

    Groups(PeerIndex self, std::uint32_t workers) : job_(std::make_shared<const RankMap>(self, workers)) {}

    [[nodiscard]] const std::shared_ptr<const RankMap>& job() const noexcept { return job_; }
    [[nodiscard]] bool exists(std::uint32_t id) const noexcept { return id == 0 || entries_.contains(id); }
    /// Null unless it exists.
    [[nodiscard]] const RankMap* find(std::uint32_t id) const noexcept;

    /// Gives out the ids in turn, so that one comes round again only after all the others. It may be in use.
    GroupId next_id() noexcept { return static_cast<GroupId>(ids_given_++ % most + 1); }

    [[nodiscard]] bool reuses_ids() const noexcept { return ids_given_ > most; }

    /// A new group is dormant: its messages wait, so that the program can register its handlers first. A split calls
    /// `hand_over` as it returns, and the next `wake` then ends the dormancy of all groups.
    void add(const std::shared_ptr<const RankMap>& members) {
        entries_[members->id] = {members, added_++};
        revoked_.erase(members->id);
    }
    void hand_over() noexcept { handed_over_ = added_; }
    void wake() noexcept { first_dormant_ = handed_over_; }
    [[nodiscard]] bool is_dormant(GroupId id) const noexcept;

    /// Groups are numbered in the order of `add`, and those from this number on are dormant.
    [[nodiscard]] std::uint64_t first_dormant() const noexcept { return first_dormant_; }
    void make_dormant_from(std::uint64_t serial) noexcept { first_dormant_ = handed_over_ = serial; }

    void remove(GroupId id) { entries_.erase(id); }

    /// The program has given up on a revoked group, so it is no error if messages of that group are lost.
    void note_revoked(GroupId id) { revoked_.insert(id); }
    [[nodiscard]] bool was_revoked(std::uint32_t id) const noexcept { return revoked_.contains(id); }

    /// A `quiesce` that the program is waiting in. Once `*is_over`, what the members send belongs to the next phase.
    struct Phase {
        bool operator==(const Phase&) const noexcept = default;
        const RankMap* members = nullptr;
        const bool* is_over = nullptr;
    };
    [[nodiscard]] bool is_in_next_phase(PeerIndex peer) const noexcept {
        return std::ranges::any_of(ending_phases,
                                   [=](Phase phase) { return *phase.is_over && phase.members->index_of(peer); });
    }

    std::vector<Phase> ending_phases;

private:
    struct Entry {
        std::shared_ptr<const RankMap> members;
        std::uint64_t serial = 0;
    };

    std::shared_ptr<const RankMap> job_;
    std::unordered_map<std::uint32_t, Entry> entries_;
    std::unordered_set<std::uint32_t> revoked_;
    std::uint64_t added_ = 0;
    std::uint64_t handed_over_ = 0;
    std::uint64_t first_dormant_ = 0;
    std::uint64_t ids_given_ = 0;
};

}  // namespace weft::detail
