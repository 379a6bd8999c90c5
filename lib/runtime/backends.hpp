#pragma once

#include "base/log.hpp"
#include "transport/transport.hpp"

#include <weft/info.hpp>
#include <weft/options.hpp>

#include <cstddef>
#include <memory>
#include <vector>

// The backend that the settings choose, or the name of its provider.
namespace weft::detail {

std::unique_ptr<Backend> make_backend(const Fabric& fabric, const Settings& resolved, Log log = {});

std::vector<ProviderVerdict> survey(const Fabric& fabric, const Settings& resolved, std::size_t peers);

}  // namespace weft::detail
