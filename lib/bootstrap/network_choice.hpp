#pragma once

#include "base/network_interface.hpp"

#include <weft/options.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace weft::detail {

/// Where a rank is, and the interfaces that it may use, the best first.
struct Site {
    std::string host;     // as `host_identity`
    std::string network;  // as `network_identity`
    std::vector<NetworkInterface> interfaces;
};

/// For each rank, the interface that the others are most likely to reach, if it has any. Throws if the choices
/// conflict.
std::vector<std::optional<NetworkInterface>> choose_interfaces(const std::vector<Site>& sites);

/// Gathers every rank's `interfaces()`, and returns the choice for this one.
std::optional<NetworkInterface> agree_on_network(const Job& job,
                                                 const std::function<std::vector<NetworkInterface>()>& interfaces);

}  // namespace weft::detail
