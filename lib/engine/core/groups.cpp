#include "engine/core/groups.hpp"

#include <utility>

namespace weft::detail {

RankMap::RankMap(GroupId group, PeerIndex self, std::vector<PeerIndex> workers)
    : id(group), size(static_cast<std::uint32_t>(workers.size())), members(std::move(workers)) {
    for (std::uint32_t index = 0; index < size; ++index) {
        indices[members[index]] = index;
        if (members[index] == self) own = index;
    }
}

std::optional<std::uint32_t> RankMap::index_of(PeerIndex peer) const noexcept {
    if (id == 0) return peer < size ? std::optional(peer) : std::nullopt;
    const auto found = indices.find(peer);
    return found != indices.end() ? std::optional(found->second) : std::nullopt;
}

void Groups::wake() {
    for (const GroupId id : waking_) {
        if (const auto found = dormant_.find(id); found != dormant_.end()) found->second = false;
    }
    waking_.clear();
}

bool Groups::is_dormant(GroupId id) const noexcept {
    const auto found = dormant_.find(id);
    return found != dormant_.end() && found->second;
}

}  // namespace weft::detail
