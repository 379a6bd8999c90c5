#pragma once

#include <string>

namespace weft::detail {

/// Describes the resource limits that this process has nearly reached, as sentences that each start with a space.
/// Providers often report such a shortage as another error, or only as "try again". It makes a few system calls.
std::string nearly_reached_limits();

}  // namespace weft::detail
