#pragma once

#include "base/log.hpp"
#include "transport/transport.hpp"

#include <weft/info.hpp>
#include <weft/options.hpp>

#include <memory>
#include <string_view>
#include <vector>

// The interface of the verbs backend. In a build without rdma-core these functions exist too, and report that it is
// missing.
namespace weft::detail::verbs {

inline constexpr std::string_view provider_name = "verbs-direct";

/// If no port is usable, the backend's `candidates` throws; this function does not.
std::unique_ptr<Backend> make_backend(Fabric fabric, Settings resolved, Log log = {});

/// Lists every port. The one that would be used appears under the provider's name, and the others under their own.
std::vector<ProviderVerdict> survey(const Fabric& fabric, const Settings& resolved);

}  // namespace weft::detail::verbs
