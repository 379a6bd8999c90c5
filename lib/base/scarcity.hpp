#pragma once

#include <string>

namespace weft::detail {

/// Sentences, each after a space, on the limits that this process has nearly reached. Empty if there are none.
/// Providers often give another reason, or only "try again". It takes a few system calls.
std::string nearly_reached_limits();

}  // namespace weft::detail
