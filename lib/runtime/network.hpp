#pragma once

#include "base/log.hpp"
#include "transport/transport.hpp"

#include <weft/options.hpp>

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace weft::detail {

/// Opens the transports between a job's hosts, with a backend for each rail. Its calls are collective.
class Network {
public:
    /// `given`, if not null, serves for every rail.
    Network(const Job& job, const Fabric& fabric, const Settings& resolved, Log log, Backend* given);

    /// Those that every rank has on every rail, in the order that rank 0 prefers.
    [[nodiscard]] std::vector<std::string> agree_on_providers(std::size_t peers, bool one_host) const;

    /// A transport for each worker, which knows its peers.
    [[nodiscard]] std::vector<std::unique_ptr<Transport>> open(const std::string& provider, std::size_t workers,
                                                               const TransportOptions& options, bool one_host) const;

private:
    const Job& job_;
    std::vector<std::string> rails_;
    std::vector<std::unique_ptr<Backend>> owned_;
    std::vector<Backend*> backends_;
};

}  // namespace weft::detail
