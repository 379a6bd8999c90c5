#pragma once

#include <string>

namespace weft::detail {

/// One address of a host, as text.
struct NetworkInterface {
    std::string name;     // "eth0"
    std::string subnet;   // "10.0.0.0/24"
    std::string address;  // "10.0.0.7"
};

}  // namespace weft::detail
