#pragma once

#include "base/log.hpp"
#include "connection/beacons.hpp"
#include "runtime/same_host.hpp"
#include "transport/transport.hpp"

#include <memory>
#include <span>

namespace weft::detail {

/// Collective. Lights this rank's beacon, and learns where the others are. `fabric_address` is its first worker's.
/// A job that cannot have beacons still runs, after a warning, and then this is null.
std::unique_ptr<Beacons> light_beacons(const Job& job, std::span<const Whereabouts> ranks,
                                       const Address& fabric_address, Log log);

}  // namespace weft::detail
