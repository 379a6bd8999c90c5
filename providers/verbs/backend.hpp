#pragma once

#include "base/log.hpp"
#include "transport/transport.hpp"

#include <weft/info.hpp>
#include <weft/options.hpp>

#include <memory>
#include <string_view>
#include <vector>

// All that the rest of weft sees of rdma-core. A build without it has these too, and they say so.
namespace weft::detail::verbs {

inline constexpr std::string_view provider_name = "verbs-direct";

/// What stands in the way is thrown by `candidates`, and not here.
std::unique_ptr<Backend> make_backend(Fabric fabric, Settings resolved, Log log = {});

/// The port that would be used goes by the provider's name, and the others by their own.
std::vector<ProviderVerdict> survey(const Fabric& fabric, const Settings& resolved);

}  // namespace weft::detail::verbs
