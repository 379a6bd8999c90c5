#include "base/locality.hpp"

#ifdef WEFT_HAVE_HWLOC
#include <hwloc.h>
#endif

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>

namespace weft::detail {

Locality::Locality(std::span<const std::string> devices) : cpus_(devices.size()) {
#ifdef WEFT_HAVE_HWLOC
    // hwloc uses libudev, which races with itself when two runtimes start at once.
    static constinit std::mutex one_at_a_time;
    const std::scoped_lock lock(one_at_a_time);
    hwloc_topology_t topology = nullptr;
    if (hwloc_topology_init(&topology) != 0) return;
    const std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> owner(topology, hwloc_topology_destroy);
    hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    // These would start a GPU's runtime, reach for a display, or leak. The component for Linux finds NICs by itself.
    for (const char* const name : {"cuda", "gl", "levelzero", "nvml", "opencl", "pci", "rsmi"}) {
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, name);
    }
    if (hwloc_topology_load(topology) != 0) return;

    for (hwloc_obj_t device = nullptr; (device = hwloc_get_next_osdev(topology, device)) != nullptr;) {
        const std::string name = device->name != nullptr ? device->name : "";
        const hwloc_const_cpuset_t near = hwloc_get_non_io_ancestor_obj(topology, device)->cpuset;
        for (std::size_t index = 0; index < devices.size(); ++index) {
            if (devices[index] != name && !devices[index].starts_with(name + '-')) continue;
            cpus_[index].clear();
            for (int cpu = hwloc_bitmap_first(near); cpu >= 0; cpu = hwloc_bitmap_next(near, cpu)) {
                cpus_[index].push_back(cpu);
            }
        }
    }
#endif
}

// Of two devices near a CPU, the one that is near fewer CPUs is the closer in the topology.
std::size_t Locality::nearest_to(int cpu) const {
    std::optional<std::size_t> nearest;
    for (std::size_t index = 0; index < cpus_.size(); ++index) {
        if (!std::ranges::binary_search(cpus_[index], cpu)) continue;
        if (!nearest || cpus_[index].size() < cpus_[*nearest].size()) nearest = index;
    }
    return nearest.value_or(0);
}

}  // namespace weft::detail
