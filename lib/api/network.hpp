#pragma once

#include "base/log.hpp"
#include "transport/transport.hpp"

#include <weft/options.hpp>

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace weft::detail {

/// Opens the transports between a job's hosts, with one backend for each rail. Its calls are collectives of the job.
class Network {
public:
    /// If `given` is not null, it is the backend of every rail. Tests use that to supply their own fabric.
    Network(const Job& job, const Fabric& fabric, const Settings& resolved, Log log, Backend* given);

    /// The providers that every rank has on every rail, in the order that rank 0 prefers.
    [[nodiscard]] std::vector<std::string> agree_on_providers(std::size_t peers, bool one_host) const;

    /// Returns one transport for each worker, with the addresses of all peers already set.
    [[nodiscard]] std::vector<std::unique_ptr<Transport>> open(const std::string& provider, std::size_t workers,
                                                               const TransportOptions& options, bool one_host) const;

private:
    const Job& job_;
    std::vector<std::string> rails_;
    std::vector<std::unique_ptr<Backend>> owned_;
    std::vector<Backend*> backends_;
};

}  // namespace weft::detail
