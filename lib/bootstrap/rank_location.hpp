#pragma once

#include <weft/peer.hpp>

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>

namespace weft::detail {

/// Where a rank runs, and whether it wants shared memory. The ranks exchange this first at start-up.
struct RankLocation {
    enum class LocalMode : char { on, unless_one_host, off, nic_timestamps };

    std::string host;
    std::string sharing;  // equal for ranks of the same user and container, which can map each other's memory
    LocalMode local_mode = LocalMode::off;
};

/// The number of ranks on the same host as `rank`, including that rank.
inline std::size_t count_ranks_on_host(Rank rank, std::span<const RankLocation> ranks) {
    return static_cast<std::size_t>(std::ranges::count(ranks, ranks[rank.value()].host, &RankLocation::host));
}

}  // namespace weft::detail
