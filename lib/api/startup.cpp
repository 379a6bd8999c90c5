#include "api/backends.hpp"
#include "api/network.hpp"
#include "api/runtime_core.hpp"
#include "base/runs.hpp"
#include "base/secrets.hpp"
#include "base/settings.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/launcher.hpp"
#include "health/monitor_setup.hpp"
#include "local/local_transport.hpp"
#include "ofi/backend.hpp"
#include "wire/codec.hpp"
#include "wire/frame.hpp"

#include <algorithm>
#include <thread>
#include <utility>

namespace weft::detail {
namespace {

constexpr std::uint16_t most_workers = 1024;
constexpr std::uint32_t most_connections = 1U << 20U;

/// The positions of the fields in the ranks' first exchange.
struct StartupField {
    enum : std::uint8_t { workers, listens, wildcard, host, sharing, local_mode, rails, instrumentation };
};

EndpointInfo decode_endpoint_info(const std::string& field) {
    const auto info = field.size() == sizeof(EndpointInfo)
                          ? wire::load<EndpointInfo>(std::as_bytes(std::span(field)).data())
                          : EndpointInfo{};
    if (!info.limits.are_usable()) refuse_damaged_exchange();
    return info;
}

/// Whether peers from outside the job may come through more than one of this host's addresses.
bool needs_wildcard(const Connections& connections, const std::optional<TcpListener>& listener) {
    if (connections.remote) return true;
    return listener && !listener->is_on_loopback() &&
           (listener->hosts().size() > 1 || listener->hosts()[0].is_wildcard());
}

void check_workers(std::uint16_t workers, std::size_t in_job) {
    if (workers == 0 || workers > most_workers || in_job > wire::Envelope::max_sources) {
        fail(Code::invalid_argument, "Options::workers is ", workers, ", but must be 1 to ", most_workers,
             ", and at most ", wire::Envelope::max_sources, " in the whole job");
    }
}

/// The log level for finding the launcher. A bad setting is ignored here, and reported once the other ranks can be
/// told.
LogLevel early_log_level(const Settings& settings) {
    try {
        return *resolve_settings(settings, read_environment()).log;
    } catch (const Error&) {
        return LogLevel::warn;
    }
}

Job job_for(const Options& options) {
    if (options.job) {
        refuse_in_simulation("Options::job");
        return *options.job;
    }
    return simulator != nullptr ? simulator->job() : find_job(early_log_level(options.settings));
}

}  // namespace

RuntimeCore::RuntimeCore(const Options& options, Backend* given)
    : job_(job_for(options)), worker_count_(options.workers), shared_workers_(options.shared_workers) {
    if (simulator != nullptr) {
        join_simulation(options);
        return;
    }
    check_job(job_);
    const std::vector<RankLocation> ranks = exchange_locations(options, given != nullptr);
    const std::size_t ranks_here = count_ranks_on_host(job_.rank, ranks);
    const bool oversubscribed = ranks_here * worker_count_ > std::thread::hardware_concurrency();

    const Network network(job_, options.fabric, settings_, log_, given);
    const bool one_host = ranks_here == job_.size;
    const SameHost same_host = set_up_shared_memory(job_, ranks, *limits_, worker_count_);
    const bool shares_memory_with_all = same_host.node && same_host.node->is_whole_job();
    limits_->transport.opens_on_demand = shares_memory_with_all && !any_rank_listens_;
    workers_per_host_ =
        uniform_block_length(job_.size, [&](std::uint32_t rank) -> auto& { return ranks[rank].host; }) * worker_count_;
    const std::vector<std::string> providers = network.agree_on_providers(limits_->transport.peers, one_host);
    const std::vector<EndpointInfo> endpoint_info = exchange_endpoint_info();
    for (const std::string& provider : providers) {
        try {
            start_workers(network.open(provider, worker_count_, limits_->transport, one_host), endpoint_info, same_host,
                          wait_settings(oversubscribed));
            break;
        } catch (const Error& error) {
            workers_.clear();
            if (&provider == &providers.back() || error.code() == Code::launch_failed) throw;
            if (job_.rank == Rank(0)) log_.warn(error.what(), " Trying ", *(&provider + 1), " instead.");
        }
    }
    // Ranks that share memory detect each other's death through it, and need no monitor ports.
    if (job_.size > 1 && !shares_memory_with_all) {
        monitor_ports_ = open_monitor_ports(job_, ranks, workers_.front()->transport().address(), worker_count_, log_);
    }
    job_.allgather = nullptr;
    if (std::optional<StatusQuery> status_query = StatusQuery::inherit(job_.rank, job_.size))
        status_query_.emplace(std::move(*status_query));
    for (const auto& worker : workers_)
        worker->timers().begin(monitor_ports_.get(), status_query_ ? &*status_query_ : nullptr, log_);

    announce_provider(same_host);
    instrumentation_->begin(public_workers());
    if (*settings_.progress == Progress::thread) {
        for (const auto& worker : workers_) worker->start_thread({});
    }
    if (*settings_.progress != Progress::manual) {
        std::vector<Helper> helpers;
        helpers.reserve(workers_.size());
        for (const auto& worker : workers_) helpers.emplace_back(*worker);
        helper_thread_.emplace(std::move(helpers));
    }
}

void RuntimeCore::announce_provider(const SameHost& same_host) {
    provider_ = workers_.front()->transport().info();
    provider_.local = same_host.is_on;
    provider_.local_note = same_host.note;
    const auto add_protocols = [&](const std::string& name, Path::Rma rma, bool local) {
        const auto table = protocol_table(
            Path(*limits_, limits_->receive, rma, local, workers_.front()->transport().takes_large_frames()), name);
        provider_.protocols.insert(provider_.protocols.end(), table.begin(), table.end());
    };
    const Transport& transport = workers_.front()->transport();
    const bool rma_is_safe = limits_->silence_limit == Time() || transport.deregistering_stops_rma();
    if (same_host.is_on) {
        const bool single_copy =
            limits_->transport.rma && (!same_host.node || same_host.node->why_two_copies().empty());
        add_protocols(std::string(local::provider_name), {single_copy ? local::Copier::largest : 0, true, true}, true);
    }
    add_protocols(provider_.provider,
                  {provider_.rma && rma_is_safe ? provider_.rma_limit : 0, false, transport.deregistering_stops_rma()},
                  false);
    log_.info("using ", provider_.provider, " on ", provider_.domain, same_host.is_on ? " and shared memory" : "",
              ", with ", job_.size, " ranks", same_host.note.empty() ? "" : ". Within this host: ", same_host.note);
    if (same_host.warns)
        log_.warn("ranks on this host use ", provider_.provider, ", not shared memory: ", same_host.note);
    if (job_.rank == Rank(0)) {
        for (const std::string& caution : ofi::cautions(provider_.provider, limits_->transport.peers))
            log_.warn(caution);
    }
}

WaitSettings RuntimeCore::wait_settings(bool oversubscribed) const noexcept {
    const Timeout explain_after = *settings_.explain_after;
    const Timeout close_timeout = *settings_.close_timeout;
    return {.mode = *settings_.wait,
            .oversubscribed = oversubscribed,
            .job_close_timeout = close_timeout == Timeout() ? forever : close_timeout,
            .connection_close_timeout = close_timeout == Timeout() ? std::chrono::minutes(1) : close_timeout,
            .explain_after = explain_after == Timeout() ? forever : explain_after,
            .has_helper = *settings_.progress != Progress::manual};
}

// Simulated ranks skip the exchanges: they have nothing to agree on, and the cost would grow with the ranks squared.
void RuntimeCore::join_simulation(const Options& options) {
    if (!options.connections.listen.empty()) refuse_in_simulation("connections");
    const std::size_t peers = std::size_t{job_.size} * worker_count_;
    check_workers(worker_count_, peers);
    Environment environment = read_environment();
    environment.emplace("WEFT_MEMORY", "256 KiB");  // thousands of ranks share one process
    settings_ = resolve_settings(options.settings, environment);
    settings_.wait = Wait::sleep;
    limits_.emplace(settings_, peers);
    log_ = Log(*settings_.log, job_.rank);
    connection_state_ = std::make_unique<SharedConnectionState>(std::nullopt, 0, log_);

    SimulationHooks::Endpoints endpoints = simulator->join(*limits_, worker_count_);
    workers_per_host_ = std::min(endpoints.ranks_per_host, job_.size) * worker_count_;
    for (std::unique_ptr<Transport>& transport : endpoints.transports) {
        add_worker(std::move(transport), endpoints.endpoint_info, wait_settings(false))
            .timers()
            .begin(nullptr, nullptr, log_);
    }
    provider_ = workers_.front()->transport().info();
}

WorkerCore& RuntimeCore::add_worker(std::unique_ptr<Transport> transport, std::span<const EndpointInfo> endpoint_info,
                                    WaitSettings wait_settings) {
    const auto self = static_cast<PeerIndex>(std::size_t{job_.rank.value()} * worker_count_ + workers_.size());
    return *workers_.emplace_back(std::make_unique<WorkerCore>(
        std::move(transport), *limits_, JobLayout{self, worker_count_, endpoint_info, workers_per_host_},
        *connection_state_, wait_settings, shared_workers_));
}

std::vector<RankLocation> RuntimeCore::exchange_locations(const Options& options, bool provider_is_given) {
    const Environment environment = read_environment();
    const std::string workers = std::to_string(worker_count_);
    const std::vector<Fields> all = run_on_all_ranks(job_, [&] {
        const std::size_t peers = std::size_t{job_.size} * worker_count_;
        check_workers(worker_count_, peers);
        settings_ = resolve_settings(options.settings, environment);
        limits_.emplace(settings_, peers);
        log_ = Log(*settings_.log, job_.rank);
        instrumentation_.emplace(settings_, job_.rank, log_);
        set_up_connections(options.connections);
        const bool wildcard = needs_wildcard(options.connections, connection_state_->listener);
        const RankLocation own =
            own_location(settings_, provider_is_given || names_provider(options.fabric, settings_));
        return Fields{workers,
                      connection_state_->listener ? "listens" : "",
                      wildcard ? "wildcard" : "",
                      own.host,
                      own.sharing,
                      std::string(1, static_cast<char>(own.local_mode)),
                      std::to_string(count_rails(options.fabric, settings_)),
                      instrumentation_->announcement()};
    });
    if (job_.rank == Rank(0)) {
        for (const std::string& warning : unknown_variables(environment)) log_.warn(warning);
    }
    for (std::size_t rank = 0; rank < all.size(); ++rank) {
        if (all[rank].at(StartupField::workers) != workers) {
            fail(Code::launch_failed, "rank ", rank, " has ", printable(all[rank][StartupField::workers]),
                 " workers and this rank ", workers, ", but Options::workers must be the same on all");
        }
        if (all[rank].at(StartupField::rails) != all[0].at(StartupField::rails)) {
            fail(Code::launch_failed, "rank ", rank, " has ", printable(all[rank][StartupField::rails]),
                 " rails and rank 0 has ", printable(all[0][StartupField::rails]),
                 ", but WEFT_RAILS must name as many on all");
        }
    }
    std::vector<RankLocation> ranks;
    ranks.reserve(all.size());
    for (const Fields& fields : all) {
        any_rank_listens_ = any_rank_listens_ || !fields.at(StartupField::listens).empty();
        instrumentation_->add_announcement(fields.at(StartupField::instrumentation));
        ranks.push_back({fields.at(StartupField::host), fields.at(StartupField::sharing),
                         static_cast<RankLocation::LocalMode>(fields.at(StartupField::local_mode).at(0))});
    }
    // In a job on several hosts the address is not ours to choose: clients must use the network that the job uses.
    if (count_ranks_on_host(job_.rank, ranks) == job_.size) {
        choose_local_address(std::any_of(
            all.begin(), all.end(), [](const Fields& fields) { return !fields.at(StartupField::wildcard).empty(); }));
    }
    return ranks;
}

void RuntimeCore::set_up_connections(const Connections& connections) {
    if (connections.limit > most_connections) {
        fail(Code::invalid_argument, "Connections::limit is ", connections.limit, ", but must be at most ",
             most_connections);
    }
    connection_state_ = std::make_unique<SharedConnectionState>(
        *settings_.authentication ? settings_.key : std::nullopt, connections.limit, log_);
    if (connections.listen.empty()) return;
    const bool admits_anyone = connection_state_->key().empty();
    const TcpListener& listener = connection_state_->listener.emplace(connections.listen, worker_count_);
    if (!listener.is_on_loopback() && admits_anyone) {
        log_.warn("WEFT_AUTHENTICATION is off, so anyone who can reach port ", listener.port(), " is admitted");
    }
}

void RuntimeCore::choose_local_address(bool any_rank_needs_wildcard) {
    if (any_rank_needs_wildcard) {
        limits_->transport.local_address = IpAddress::everywhere();
    } else if (connection_state_->listener && !connection_state_->listener->is_on_loopback()) {
        limits_->transport.local_address = connection_state_->listener->hosts()[0];
    }
}

std::vector<EndpointInfo> RuntimeCore::exchange_endpoint_info() const {
    const std::vector<Fields> all = run_on_all_ranks(job_, [&] {
        Secrets secrets;
        return Fields{struct_as_text(EndpointInfo{secrets.next(), limits_->receive, secrets.next()})};
    });
    std::vector<EndpointInfo> endpoint_info;
    for (const Fields& fields : all)
        endpoint_info.insert(endpoint_info.end(), worker_count_, decode_endpoint_info(fields.at(0)));
    return endpoint_info;
}

void RuntimeCore::start_workers(std::vector<std::unique_ptr<Transport>> transports,
                                std::span<const EndpointInfo> endpoint_info, const SameHost& same_host,
                                WaitSettings wait_settings) {
    run_on_all_ranks(job_, [&] {
        for (std::unique_ptr<Transport>& transport : transports) {
            if (same_host.node) {
                transport = std::make_unique<local::LocalTransport>(std::move(transport), same_host.node,
                                                                    workers_.size(), limits_->transport);
            }
            add_worker(std::move(transport), endpoint_info, wait_settings);
        }
        return Fields{};
    });
}

}  // namespace weft::detail
