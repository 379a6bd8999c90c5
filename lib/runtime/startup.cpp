#include "base/secrets.hpp"
#include "base/settings.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/launcher.hpp"
#include "bootstrap/network_choice.hpp"
#include "ofi/backend.hpp"
#include "runtime/backends.hpp"
#include "runtime/runtime_core.hpp"
#include "wire/codec.hpp"
#include "wire/frame.hpp"

#include <algorithm>
#include <thread>
#include <utility>

namespace weft::detail {
namespace {

constexpr std::uint16_t most_workers = 1024;
constexpr std::uint32_t most_connections = 1U << 20U;

Card decode_card(const std::string& field) {
    const Card card = field.size() == sizeof(Card) ? wire::load<Card>(std::as_bytes(std::span(field)).data()) : Card{};
    if (!card.terms.are_usable()) fail(Code::launch_failed, "the job's allgather returned damaged data");
    return card;
}

/// Whether peers from outside the job may come through more than one of this host's addresses.
bool needs_wildcard(const Connections& connections, const std::optional<Entrance>& entrance) {
    if (connections.remote) return true;
    return entrance && !entrance->is_on_loopback() &&
           (entrance->hosts().size() > 1 || entrance->hosts()[0].is_wildcard());
}

/// A bad setting is reported later, once the other ranks can be told.
LogLevel early_log_level(const Settings& settings) {
    try {
        return *resolve_settings(settings, read_environment()).log;
    } catch (const Error&) {
        return LogLevel::warn;
    }
}

}  // namespace

RuntimeCore::RuntimeCore(const Options& options, Backend* given)
    : job_(options.job ? *options.job : find_job(early_log_level(options.settings))),
      worker_count_(options.workers),
      shared_workers_(options.shared_workers) {
    check_job(job_);
    const std::size_t ranks_here = greet(options);
    const Patience patience{*settings_.wait, ranks_here * worker_count_ > std::thread::hardware_concurrency(),
                            *settings_.close_timeout};

    const std::unique_ptr<Backend> chosen = given == nullptr ? make_backend(options.fabric, settings_, log_) : nullptr;
    Backend& backend = given == nullptr ? *chosen : *given;
    const bool one_host = ranks_here == job_.size;
    const std::vector<std::string> providers = agree_on_providers(backend, one_host);
    for (const std::string& provider : providers) {
        try {
            if (!one_host) backend.use_interface(agree_on_network(job_, [&] { return backend.interfaces(provider); }));
            open(backend, provider, patience);
            break;
        } catch (const Error& error) {
            workers_.clear();
            if (&provider == &providers.back() || error.code() == Code::launch_failed) throw;
            if (job_.rank == Rank(0)) log_.warn(error.what(), " Trying ", *(&provider + 1), " instead.");
        }
    }
    job_.allgather = nullptr;

    const ProviderInfo& info = workers_.front()->transport().info();
    log_.info("using ", info.provider, " on ", info.domain, ", with ", job_.size, " ranks");
    if (job_.rank == Rank(0)) {
        for (const std::string& caution : ofi::cautions(info.provider, limits_->transport.peers)) log_.warn(caution);
    }
    if (*settings_.progress == Progress::thread) {
        for (const auto& worker : workers_) worker->start_thread({});
    }
}

// Returns how many ranks are on this host.
std::size_t RuntimeCore::greet(const Options& options) {
    const Environment environment = read_environment();
    const std::string workers = std::to_string(worker_count_);
    const std::string host = host_identity();
    const std::vector<Fields> all = together(job_, [&] {
        const std::size_t peers = std::size_t{job_.size} * worker_count_;
        if (worker_count_ == 0 || worker_count_ > most_workers || peers > wire::Envelope::max_sources) {
            fail(Code::invalid_argument, "Options::workers is ", worker_count_, ", but must be 1 to ", most_workers,
                 ", and at most ", wire::Envelope::max_sources, " in the whole job");
        }
        settings_ = resolve_settings(options.settings, environment);
        limits_.emplace(settings_, peers);
        log_ = Log(*settings_.log, job_.rank);
        open_reception(options.connections);
        return Fields{workers, host, needs_wildcard(options.connections, reception_->entrance) ? "wildcard" : ""};
    });
    if (job_.rank == Rank(0)) {
        for (const std::string& warning : unknown_variables(environment)) log_.warn(warning);
    }
    for (std::size_t rank = 0; rank < all.size(); ++rank) {
        if (all[rank].at(0) != workers) {
            fail(Code::launch_failed, "rank ", rank, " has ", printable(all[rank][0]), " workers and this rank ",
                 workers, ", but Options::workers must be the same on all");
        }
    }
    const auto ranks_here = static_cast<std::size_t>(
        std::count_if(all.begin(), all.end(), [&](const Fields& fields) { return fields.at(1) == host; }));
    // In a job on several hosts, peers from outside must come by the network that the job uses.
    if (ranks_here == job_.size) {
        choose_local_address(
            std::any_of(all.begin(), all.end(), [](const Fields& fields) { return !fields.at(2).empty(); }));
    }
    return ranks_here;
}

void RuntimeCore::open_reception(const Connections& connections) {
    if (connections.limit > most_connections) {
        fail(Code::invalid_argument, "Connections::limit is ", connections.limit, ", but must be at most ",
             most_connections);
    }
    reception_ = std::make_unique<Reception>(Key(*settings_.key), connections.limit, log_);
    if (connections.listen.empty()) return;
    const Entrance& entrance = reception_->entrance.emplace(connections.listen, worker_count_);
    if (!entrance.is_on_loopback() && reception_->key.empty()) {
        log_.warn("listening at ", connections.listen, " with no WEFT_KEY, so anyone who can reach port ",
                  entrance.port(), " is admitted");
    }
}

void RuntimeCore::choose_local_address(bool any_rank_needs_wildcard) {
    if (any_rank_needs_wildcard) {
        limits_->transport.local_address = IpAddress::everywhere();
    } else if (reception_->entrance && !reception_->entrance->is_on_loopback()) {
        limits_->transport.local_address = reception_->entrance->hosts()[0];
    }
}

// Those that every rank has, in the order that rank 0 prefers. Names are compared whole: tcp and tcp;ofi_rxm do not
// understand each other.
std::vector<std::string> RuntimeCore::agree_on_providers(Backend& backend, bool one_host) const {
    const std::vector<Fields> all =
        together(job_, [&] { return backend.candidates(limits_->transport.peers, one_host); });
    Fields common = all.front();
    for (std::size_t rank = 1; rank < all.size(); ++rank) {
        const Fields before = common;
        std::erase_if(common,
                      [&](const auto& name) { return std::count(all[rank].begin(), all[rank].end(), name) == 0; });
        if (common.empty()) {
            fail(Code::no_provider, "the ranks have no provider in common: rank ", rank, " can use ",
                 printable(join(all[rank], ", ")), ", and the ranks before it ", printable(join(before, ", ")),
                 ". Give all the same WEFT_BACKEND, FI_PROVIDER and libfabric.");
        }
    }
    return common;
}

void RuntimeCore::open(Backend& backend, const std::string& provider, Patience patience) {
    std::vector<std::unique_ptr<Transport>> transports;
    const std::vector<Fields> all = together(job_, [&] {
        Secrets secrets;
        Fields fields;
        while (transports.size() < worker_count_) {
            transports.push_back(backend.open(provider, limits_->transport));
            fields.push_back(transports.back()->address());
            fields.push_back(struct_as_text(Card{secrets.next(), limits_->terms, secrets.next()}));
        }
        return fields;
    });
    together(job_, [&] {
        std::vector<Address> addresses;
        std::vector<Card> cards;
        for (const Fields& fields : all) {
            for (std::size_t worker = 0; worker < worker_count_; ++worker) {
                addresses.push_back(fields.at(2 * worker));
                cards.push_back(decode_card(fields.at(2 * worker + 1)));
            }
        }
        for (std::unique_ptr<Transport>& transport : transports) {
            transport->set_peers(addresses);
            const auto self = static_cast<PeerIndex>(std::size_t{job_.rank.value()} * worker_count_ + workers_.size());
            workers_.push_back(std::make_unique<WorkerCore>(std::move(transport), *limits_,
                                                            PeerTable(self, worker_count_, cards), *reception_,
                                                            patience, shared_workers_));
        }
        return Fields{};
    });
}

}  // namespace weft::detail
