#pragma once

#include "base/log.hpp"
#include "transport/transport.hpp"

#include <weft/info.hpp>
#include <weft/options.hpp>

#include <cstddef>
#include <memory>
#include <vector>

// Chooses between the libfabric and verbs backends, by the settings or by the name of the provider.
namespace weft::detail {

std::unique_ptr<Backend> make_backend(const Fabric& fabric, const Settings& resolved, Log log = {});

std::vector<ProviderVerdict> survey(const Fabric& fabric, const Settings& resolved, std::size_t peers);

/// The number of rails, at least 1. Throws if WEFT_RAILS contradicts the choice of backend or domain.
std::size_t count_rails(const Fabric& fabric, const Settings& resolved);

/// Whether the user has asked for a provider, a device or a backend in any way.
bool names_provider(const Fabric& fabric, const Settings& resolved);

}  // namespace weft::detail
