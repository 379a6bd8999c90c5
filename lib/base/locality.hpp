#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace weft::detail {

/// Which CPUs are near each of some NICs. Without hwloc, or for a name that it does not know, none is.
class Locality {
public:
    /// The names are those of interfaces or of RDMA devices, with any suffix after a hyphen.
    explicit Locality(std::span<const std::string> devices);

    /// The first device of those that are nearest, or else the first of all.
    [[nodiscard]] std::size_t nearest_to(int cpu) const;

private:
    std::vector<std::vector<int>> cpus_;  // of each device, rising
};

}  // namespace weft::detail
