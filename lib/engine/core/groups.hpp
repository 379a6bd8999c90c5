#pragma once

#include "transport/transport.hpp"

#include <weft/message.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

namespace weft::detail {

/// 0 is the whole job.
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
    RankMap(GroupId group, PeerIndex self, std::vector<PeerIndex> workers);

    [[nodiscard]] PeerIndex member(std::uint32_t index) const noexcept { return id == 0 ? index : members[index]; }
    [[nodiscard]] std::optional<std::uint32_t> index_of(PeerIndex peer) const noexcept;

    GroupId id = 0;
    std::uint32_t size;
    std::uint32_t own = 0;
    std::vector<PeerIndex> members;
    std::unordered_map<PeerIndex, std::uint32_t> indices;
};

/// The groups that this worker's program holds.
class Groups {
public:
    static constexpr std::uint64_t most = 65535;

    Groups(PeerIndex self, std::uint32_t workers) : job_(std::make_shared<const RankMap>(self, workers)) {}

    [[nodiscard]] const std::shared_ptr<const RankMap>& job() const noexcept { return job_; }
    [[nodiscard]] bool exists(std::uint32_t id) const noexcept { return id == 0 || dormant_.contains(id); }

    /// Groups are numbered by a count that only rises, so an id comes round again only after all the others.
    static GroupId id_at(std::uint64_t number) noexcept { return static_cast<GroupId>(number % most + 1); }
    [[nodiscard]] std::uint64_t next_number() const noexcept { return next_number_; }
    void take_number(std::uint64_t number) noexcept { next_number_ = number + 1; }

    /// A new group is dormant: its messages wait, so that the program can register its handlers first. `hand_over`
    /// names the groups that a split has just returned, and the next `wake` ends their dormancy.
    void add(GroupId id) { dormant_[id] = true; }
    void make_dormant(GroupId id) noexcept {
        if (const auto found = dormant_.find(id); found != dormant_.end()) found->second = true;
    }
    void hand_over(std::vector<GroupId> ids) noexcept { waking_ = std::move(ids); }
    [[nodiscard]] const std::vector<GroupId>& waking() const noexcept { return waking_; }
    void wake();
    [[nodiscard]] bool is_dormant(GroupId id) const noexcept;

    void remove(GroupId id) { dormant_.erase(id); }

private:
    std::shared_ptr<const RankMap> job_;
    std::unordered_map<std::uint32_t, bool> dormant_;
    std::vector<GroupId> waking_;
    std::uint64_t next_number_ = 0;
};

}  // namespace weft::detail
