#pragma once

#include "base/quantity.hpp"

#include <sys/resource.h>

#include <string>

namespace weft::detail {

/// `ulimit -l` as a size, or "unlimited". RDMA devices count their queues and registered memory against it.
inline std::string locked_memory_limit() {
    rlimit limit{};
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return "unlimited";
    return format_size(limit.rlim_cur);
}

}  // namespace weft::detail
