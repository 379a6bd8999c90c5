#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace weft::detail {

/// Which CPUs are near each NIC of a list. Without hwloc, or for a name that hwloc does not know, no CPU is near.
class Locality {
public:
    /// The names are those of interfaces or of RDMA devices, with any suffix after a hyphen.
    explicit Locality(std::span<const std::string> devices);

    /// The index of the first device that is nearest to the CPU, or 0 if none is near.
    [[nodiscard]] std::size_t nearest_to(int cpu) const;

private:
    std::vector<std::vector<int>> cpus_;  // of each device, rising
};

}  // namespace weft::detail
