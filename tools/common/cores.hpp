#pragma once

#include <sched.h>

#include <vector>

namespace tool {

/// The hardware threads of each core that this process may use. Empty if that cannot be found out.
std::vector<cpu_set_t> usable_cores();

}  // namespace tool
