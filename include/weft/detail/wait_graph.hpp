#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

// This header is installed because both the simulator and weft-run need it, and weft-run does not link the library.
namespace weft::detail {

/// The ranks that each rank waits for.
using WaitGraph = std::map<std::uint32_t, std::set<std::uint32_t>>;

/// Some ranks of which each waits for the next, and the last for the first. Empty if there are none.
inline std::vector<std::uint32_t> find_cycle(WaitGraph graph) {
    // Depth first. An edge is removed as it is followed, so a rank with none left leads to no cycle.
    std::vector<std::uint32_t> path;
    std::set<std::uint32_t> on_path;
    for (const auto& start : graph) {
        for (path = {start.first}, on_path = {start.first}; !path.empty();) {
            const auto last = graph.find(path.back());
            if (last == graph.end() || last->second.empty()) {
                on_path.erase(path.back());
                path.pop_back();
                continue;
            }
            const std::uint32_t next = last->second.extract(last->second.begin()).value();
            if (!on_path.insert(next).second) return {std::ranges::find(path, next), path.end()};
            path.push_back(next);
        }
    }
    return {};
}

/// "a cycle: rank 0 waits for 1, which waits for 0".
inline std::string describe_cycle(const std::vector<std::uint32_t>& cycle) {
    constexpr std::size_t most_named = 16;
    std::string text = "a cycle: rank " + std::to_string(cycle.front()) + " waits for ";
    for (std::size_t at = 1; at < std::min(cycle.size(), most_named); ++at)
        text += std::to_string(cycle[at]) + ", which waits for ";
    if (cycle.size() > most_named)
        text += std::to_string(cycle.size() - most_named) + " more in turn, and the last for ";
    return text + std::to_string(cycle.front());
}

}  // namespace weft::detail
