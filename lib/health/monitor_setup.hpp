#pragma once

#include "base/log.hpp"
#include "bootstrap/rank_location.hpp"
#include "health/monitor_ports.hpp"
#include "transport/transport.hpp"

#include <memory>
#include <span>

namespace weft::detail {

/// Opens this rank's monitor port and learns those of the other ranks. It is a collective call of the job.
/// `fabric_address` is the address of this rank's first worker. If the ranks cannot reach each other by TCP, it logs a
/// warning and returns null, and the job runs without a failure detector.
std::unique_ptr<MonitorPorts> open_monitor_ports(const Job& job, std::span<const RankLocation> ranks,
                                                 const Address& fabric_address, std::size_t workers, Log log);

}  // namespace weft::detail
