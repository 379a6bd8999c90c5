#include "api/backends.hpp"
#include "api/monitor_setup.hpp"
#include "api/network.hpp"
#include "api/runtime_core.hpp"
#include "base/runs.hpp"
#include "base/secrets.hpp"
#include "base/settings.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/host.hpp"
#include "bootstrap/launcher.hpp"
#include "device/driver.hpp"
#include "health/tcp_probes.hpp"
#include "local/local_transport.hpp"
#include "wire/frame.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <utility>

namespace weft::detail {
namespace {

constexpr std::uint16_t most_workers = 1024;
constexpr std::uint32_t most_connections = 1U << 20U;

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

/// Removes each rank's last field, and returns those.
Fields take_last_fields(std::vector<Fields>& all) {
    Fields last;
    for (Fields& fields : all) {
        if (fields.empty()) refuse_damaged_exchange();
        last.push_back(std::move(fields.back()));
        fields.pop_back();
    }
    return last;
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
    try {
        join_job(options, given);
    } catch (const std::exception& error) {
        job_.allgather = nullptr;
        if (!options.job) note_failed_start(error.what());
        throw;
    }
    job_.allgather = nullptr;
    begin_work();
}

// Three exchanges: hashes that show who shares a host, then descriptions, and then the addresses of the endpoints.
void RuntimeCore::join_job(const Options& options, Backend* given) {
    std::optional<Network> network;
    RankDescription own;
    const Exchange exchange(job_, host_identity(), [&] {
        own = apply_options(options, given != nullptr);
        // A job on one host can use all that any other can, so this is the longest description.
        network.emplace(options.fabric, settings_, log_, given).describe(own, limits_->transport.peers, true);
        return own.encode();
    });
    std::optional<SameHost> same_host;
    const auto complete = [&](RankDescription& description) {
        const bool one_host = exchange.ranks_on_host() == job_.size;
        if (!one_host) network->describe(description, limits_->transport.peers, false);
        same_host.emplace(
            own.settings.local_mode, one_host,
            local::Node::layout_for(worker_count_, exchange.ranks_on_host() * worker_count_,
                                    limits_->transport.frame_limit, limits_->send_bytes(), limits_->slot_bytes));
        RankDetails details{{.cpus = allowed_cpus()}, same_host->announcement()};
        if (job_.size > 1) details.numbers.monitor_port = open_monitor_port(one_host);
        if (monitor_ports_) details.numbers.closed_port = monitor_ports_->own_closed_port();
        if (Secrets secrets; job_.rank == Rank(0))
            std::tie(details.numbers.secret, details.numbers.job) = std::pair(secrets.next(), secrets.next());
        return details;
    };
    const JobDescription job(job_, exchange, complete, own);
    adopt(job);
    same_host->map_segments(job);

    const std::vector<std::string> providers = common_providers(job);
    std::vector<Fields> addresses;
    for (auto provider = providers.begin(); addresses.empty();) {
        workers_.clear();
        try {
            addresses = start_workers(*provider, job, exchange, *network, *same_host);
        } catch (const Error& error) {
            if (++provider == providers.end() || error.code() == Code::launch_failed) throw;
            warn_at_start(concat(error.what(), " Trying ", *provider, " instead."), job_.rank == Rank(0));
        }
    }
    for (const auto& worker : workers_) worker->set_host(job.ranks_here().front());
    network->set_peers(addresses, job.rank(), same_host->ranks());
    same_host->seal(limits_->transport.rma);
    if (job_.size > same_host->ranks().size() && job_.size > 1)
        warn_at_start(why_not_faster(job, providers[0]), job_.rank == Rank(0));
    announce_provider(*same_host);
}

void RuntimeCore::warn_at_start(std::string warning, bool is_logged_here) {
    if (warning.empty()) return;
    if (is_logged_here) log_.warn(warning);
    provider_.warnings.push_back(std::move(warning));
}

RankDescription RuntimeCore::apply_options(const Options& options, bool provider_is_given) {
    const std::size_t peers = std::size_t{job_.size} * worker_count_;
    check_workers(worker_count_, peers);
    settings_ = resolve_settings(options.settings, read_environment());
    limits_.emplace(settings_, peers);
    if (cuda_is_installed()) limits_->allow_device_memory();
    log_ = Log(*settings_.log, job_.rank);
    instrumentation_.emplace(settings_, job_.rank, log_);
    set_up_connections(options.connections);
    const std::optional<TcpListener>& listener = connection_state_->listener;
    return {.settings = {.limits = limits_->receive,
                         .workers = worker_count_,
                         .rails = static_cast<std::uint16_t>(count_rails(options.fabric, settings_)),
                         .local_mode =
                             local_mode_for(settings_, provider_is_given || names_provider(options.fabric, settings_)),
                         .listens = listener ? std::uint8_t{1} : std::uint8_t{0},
                         .needs_wildcard =
                             needs_wildcard(options.connections, listener) ? std::uint8_t{1} : std::uint8_t{0}},
            .host = host_identity(),
            .network = network_identity(),
            .sharing = local::sharing_identity(),
            .instrumentation = instrumentation_->announcement(),
            .unusable_adapters = {},
            .ip_interfaces = outward_interfaces(),
            .offers = {}};
}

// The ranks have yet to agree on a network, so a job on several hosts listens on all of them.
std::uint16_t RuntimeCore::open_monitor_port(bool one_host) {
    try {
        const IpAddress host = one_host ? IpAddress::version_4(INADDR_LOOPBACK) : IpAddress::everywhere();
        return monitor_ports_.emplace(host, worker_count_).own().port;
    } catch (const Error& error) {
        monitor_error_ = error.what();
        return 0;
    }
}

void RuntimeCore::adopt(const JobDescription& job) {
    if (job_.rank == Rank(0)) {
        for (const std::string& warning : unknown_variables(read_environment())) log_.warn(warning);
    }
    bool any_needs_wildcard = false;
    for (const RankDescription& rank : job.distinct()) {
        any_rank_listens_ = any_rank_listens_ || rank.settings.listens != 0;
        any_needs_wildcard = any_needs_wildcard || rank.settings.needs_wildcard != 0;
        instrumentation_->add_announcement(rank.instrumentation);
    }
    // In a job on several hosts the address is not ours to choose: clients must use the network that the job uses.
    if (job.is_on_one_host()) choose_local_address(any_needs_wildcard);
    workers_per_host_ =
        uniform_block_length(job_.size, [&](std::uint32_t rank) -> auto& { return job.of(rank).host; }) * worker_count_;
}

// The third exchange. It also tells whether each rank could open the provider, map its node and reach a monitor port.
std::vector<Fields> RuntimeCore::start_workers(const std::string& provider, const JobDescription& job,
                                               const Exchange& exchange, Network& network, SameHost& same_host) {
    const bool shares_memory_with_all = same_host.ranks().size() == job_.size;
    limits_->transport.opens_on_demand = shares_memory_with_all && !any_rank_listens_;
    limits_->transport.job = {.remote_peers = (job_.size - same_host.ranks().size()) * worker_count_,
                              .endpoints_in_process = std::size_t{worker_count_} * job.own().settings.rails,
                              .workers_on_host = job.ranks_here().size() * worker_count_};
    std::vector<EndpointInfo> endpoint_info;
    for (std::uint32_t rank = 0; rank < job_.size; ++rank) {
        endpoint_info.insert(endpoint_info.end(), worker_count_,
                             {job.details(0).numbers.secret, job.of(rank).settings.limits, job.details(0).numbers.job});
    }
    constexpr std::size_t room_for_errors = 512;
    const std::size_t room =
        std::size_t{worker_count_} * job.own().settings.rails * (longest_address + sizeof(std::uint32_t)) +
        room_for_errors;
    std::vector<Fields> all = exchange.gather(room, [&] {
        for (std::unique_ptr<Transport>& transport : network.open(provider, job, limits_->transport)) {
            if (same_host.node()) {
                transport = std::make_unique<local::LocalTransport>(std::move(transport), same_host.node(),
                                                                    workers_.size(), limits_->transport);
            }
            add_worker(std::move(transport), endpoint_info, wait_settings(job.is_oversubscribed()));
        }
        Fields fields = network.addresses();
        fields.push_back(same_host.mapping_error());
        if (monitor_ports_ && !shares_memory_with_all)
            monitor_error_ = set_up_monitoring(*monitor_ports_, job, provider);
        fields.push_back(shares_memory_with_all ? "" : monitor_error_.substr(0, room_for_errors / 2 - 16));
        return fields;
    });
    const Fields monitor_errors = take_last_fields(all);
    if (same_host.fall_back(take_last_fields(all))) return {};

    const auto obstacle = std::ranges::find_if_not(monitor_errors, &std::string::empty);
    if (obstacle != monitor_errors.end()) {
        warn_at_start(concat("a rank's death is noticed only if the provider reports it, or with WEFT_SILENCE_LIMIT, "
                             "since the ranks cannot reach each other by TCP: on rank ",
                             obstacle - monitor_errors.begin(), ": ", printable(*obstacle)),
                      job_.rank == Rank(0));
    }
    // Ranks that share memory detect each other's death through it.
    if (shares_memory_with_all || obstacle != monitor_errors.end()) monitor_ports_.reset();
    return all;
}

void RuntimeCore::begin_work() {
    if (std::optional<StatusQuery> status_query = StatusQuery::inherit(job_.rank, job_.size))
        status_query_.emplace(std::move(*status_query));
    for (const auto& worker : workers_) {
        MonitorPorts* const ports = monitor_ports_ ? &*monitor_ports_ : nullptr;
        worker->timers().begin(ports != nullptr ? make_tcp_probes(*ports, worker_count_, log_) : nullptr, ports,
                               status_query_ ? &*status_query_ : nullptr);
    }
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
    std::vector<std::string> warnings = std::move(provider_.warnings);
    provider_ = workers_.front()->transport().info();
    provider_.warnings = std::move(warnings);
    provider_.local = same_host.is_on();
    provider_.local_note = same_host.note();
    const Transport& transport = workers_.front()->transport();
    const auto add_protocols = [&](const std::string& name, const Path::Destination& to) {
        const Path path(transport, *limits_, limits_->receive, to);
        for (const MemoryKind memory : {MemoryKind::host, MemoryKind::device}) {
            if (memory == MemoryKind::device && !limits_->transport.device_memory) continue;
            const auto table = protocol_table(path, name, memory);
            provider_.protocols.insert(provider_.protocols.end(), table.begin(), table.end());
        }
    };
    if (same_host.is_on()) {
        const bool single_copy =
            limits_->transport.rma && (!same_host.node() || same_host.node()->why_two_copies().empty());
        add_protocols(
            std::string(local::provider_name),
            {.rma_limit = single_copy ? local::Copier::largest : 0, .can_cancel_rma = true, .is_local = true});
    }
    add_protocols(provider_.provider, {.rma_limit = provider_.rma ? provider_.rma_limit : 0});
    log_.info("using ", provider_.provider, " on ", provider_.domain, same_host.is_on() ? " and shared memory" : "",
              ", with ", job_.size, " ranks", same_host.note().empty() ? "" : ". Within this host: ", same_host.note());
    if (same_host.warns()) {
        warn_at_start(
            (same_host.is_on() ? "within this host, "
                               : concat("ranks on this host use ", provider_.provider, ", not shared memory: ")) +
                same_host.note(),
            same_host.is_first());
    }
    for (const std::string& caution : transport.cautions()) warn_at_start(caution, job_.rank == Rank(0));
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
    if (cuda_is_installed()) limits_->allow_device_memory();
    log_ = Log(*settings_.log, job_.rank);
    connection_state_ = std::make_unique<SharedConnectionState>(std::nullopt, 0, log_);

    SimulationHooks::Endpoints endpoints = simulator->join(*limits_, worker_count_);
    workers_per_host_ = std::min(endpoints.ranks_per_host, job_.size) * worker_count_;
    for (std::size_t worker = 0; worker < worker_count_; ++worker) {
        add_worker(std::move(endpoints.transports[worker]), endpoints.endpoint_info, wait_settings(false))
            .timers()
            .begin(std::move(endpoints.probes[worker]), nullptr, nullptr);
        workers_.back()->set_host(job_.rank.value() - job_.rank.value() % endpoints.ranks_per_host);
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

}  // namespace weft::detail
