#pragma once

#include "base/log.hpp"
#include "runtime/observation.hpp"
#include "runtime/same_host.hpp"
#include "runtime/worker_core.hpp"
#include "transport/transport.hpp"

#include <weft/options.hpp>

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace weft::detail {

/// Starts and closes this process's workers, in step with the other ranks.
class RuntimeCore {
public:
    explicit RuntimeCore(const Options& options) : RuntimeCore(options, nullptr) {}
    /// On this backend, whichever the options name.
    RuntimeCore(const Options& options, Backend& backend) : RuntimeCore(options, &backend) {}

    ~RuntimeCore();
    RuntimeCore(const RuntimeCore&) = delete;
    RuntimeCore& operator=(const RuntimeCore&) = delete;

    void close();

    [[nodiscard]] const Job& job() const noexcept { return job_; }
    [[nodiscard]] const ProviderInfo& provider() const noexcept { return provider_; }
    [[nodiscard]] std::uint16_t port() const noexcept {
        return reception_->entrance ? reception_->entrance->port() : 0;
    }
    [[nodiscard]] const std::vector<std::unique_ptr<WorkerCore>>& workers() const noexcept { return workers_; }

private:
    RuntimeCore(const Options& options, Backend* given);

    [[nodiscard]] std::vector<Worker*> public_workers() const;
    std::vector<Whereabouts> greet(const Options& options, bool provider_is_given);
    void join_simulation(const Options& options);
    void announce_provider(const SameHost& same_host);
    [[nodiscard]] Patience patience(bool crowded) const noexcept;
    void open_reception(const Connections& connections);
    void choose_local_address(bool any_rank_needs_wildcard);
    [[nodiscard]] std::vector<Card> exchange_cards() const;
    void start_workers(std::vector<std::unique_ptr<Transport>> transports, std::span<const Card> cards,
                       const SameHost& same_host, Patience patience);
    WorkerCore& add_worker(std::unique_ptr<Transport> transport, std::span<const Card> cards, Patience patience);

    Status disconnect(std::span<Worker* const> workers);
    Status quiesce_and_part(std::span<Worker* const> workers);

    Job job_;
    std::uint16_t worker_count_;
    bool shared_workers_;
    Settings settings_;
    std::optional<Limits> limits_;
    Log log_;
    std::optional<Observation> observation_;  // not in a simulation
    ProviderInfo provider_;
    std::unique_ptr<Reception> reception_;
    std::unique_ptr<Beacons> beacons_;
    std::optional<Inquiry> inquiry_;
    std::vector<std::unique_ptr<WorkerCore>> workers_;
};

}  // namespace weft::detail
