#include "common/cores.hpp"

#include <hwloc.h>
#include <hwloc/glibc-sched.h>

#include <memory>

namespace tool {

std::vector<cpu_set_t> usable_cores() {
    cpu_set_t allowed{};
    hwloc_topology_t topology = nullptr;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0 || hwloc_topology_init(&topology) != 0) return {};
    const std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> owner(topology, hwloc_topology_destroy);
    if (hwloc_topology_load(topology) != 0) return {};

    std::vector<cpu_set_t> cores;
    const int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    for (hwloc_obj_t core = nullptr; (core = hwloc_get_next_obj_by_depth(topology, depth, core)) != nullptr;) {
        cpu_set_t threads{};
        hwloc_cpuset_to_glibc_sched_affinity(topology, core->cpuset, &threads, sizeof(threads));
        CPU_AND(&threads, &threads, &allowed);
        if (CPU_COUNT(&threads) != 0) cores.push_back(threads);
    }
    return cores;
}

}  // namespace tool
