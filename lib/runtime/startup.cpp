#include "base/secrets.hpp"
#include "base/settings.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/launcher.hpp"
#include "local/local_transport.hpp"
#include "ofi/backend.hpp"
#include "runtime/backends.hpp"
#include "runtime/lighting.hpp"
#include "runtime/network.hpp"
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

/// The places of the fields that the ranks exchange first.
struct GreetingField {
    enum : std::uint8_t { workers, wildcard, host, sharing, wish, rails, observation };
};

Card decode_card(const std::string& field) {
    const Card card = field.size() == sizeof(Card) ? wire::load<Card>(std::as_bytes(std::span(field)).data()) : Card{};
    if (!card.terms.are_usable()) refuse_damaged_exchange();
    return card;
}

/// Whether peers from outside the job may come through more than one of this host's addresses.
bool needs_wildcard(const Connections& connections, const std::optional<Entrance>& entrance) {
    if (connections.remote) return true;
    return entrance && !entrance->is_on_loopback() &&
           (entrance->hosts().size() > 1 || entrance->hosts()[0].is_wildcard());
}

void check_workers(std::uint16_t workers, std::size_t in_job) {
    if (workers == 0 || workers > most_workers || in_job > wire::Envelope::max_sources) {
        fail(Code::invalid_argument, "Options::workers is ", workers, ", but must be 1 to ", most_workers,
             ", and at most ", wire::Envelope::max_sources, " in the whole job");
    }
}

/// A bad setting is reported later, once the other ranks can be told.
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
    return world != nullptr ? world->job() : find_job(early_log_level(options.settings));
}

}  // namespace

RuntimeCore::RuntimeCore(const Options& options, Backend* given)
    : job_(job_for(options)), worker_count_(options.workers), shared_workers_(options.shared_workers) {
    if (world != nullptr) {
        join_simulation(options);
        return;
    }
    check_job(job_);
    const std::vector<Whereabouts> ranks = greet(options, given != nullptr);
    const std::size_t ranks_here = count_ranks_beside(job_.rank, ranks);
    const bool crowded = ranks_here * worker_count_ > std::thread::hardware_concurrency();

    const Network network(job_, options.fabric, settings_, log_, given);
    const bool one_host = ranks_here == job_.size;
    const SameHost same_host = meet_neighbours(job_, ranks, *limits_, worker_count_);
    const std::vector<std::string> providers = network.agree_on_providers(limits_->transport.peers, one_host);
    const std::vector<Card> cards = exchange_cards();
    for (const std::string& provider : providers) {
        try {
            start_workers(network.open(provider, worker_count_, limits_->transport, one_host), cards, same_host,
                          patience(crowded));
            break;
        } catch (const Error& error) {
            workers_.clear();
            if (&provider == &providers.back() || error.code() == Code::launch_failed) throw;
            if (job_.rank == Rank(0)) log_.warn(error.what(), " Trying ", *(&provider + 1), " instead.");
        }
    }
    // Ranks that share memory know of each other's end without beacons.
    if (job_.size > 1 && !(same_host.neighbourhood && same_host.neighbourhood->is_whole_job())) {
        beacons_ = light_beacons(job_, ranks, workers_.front()->transport().address(), log_);
    }
    job_.allgather = nullptr;
    if (std::optional<Inquiry> inquiry = Inquiry::inherit(job_.rank, job_.size)) inquiry_.emplace(std::move(*inquiry));
    for (const auto& worker : workers_)
        worker->timekeeper().begin(beacons_.get(), inquiry_ ? &*inquiry_ : nullptr, log_);

    announce_provider(same_host);
    observation_->begin(public_workers());
    if (*settings_.progress == Progress::thread) {
        for (const auto& worker : workers_) worker->start_thread({});
    }
}

void RuntimeCore::announce_provider(const SameHost& same_host) {
    provider_ = workers_.front()->transport().info();
    provider_.local = same_host.is_on;
    provider_.local_note = same_host.note;
    log_.info("using ", provider_.provider, " on ", provider_.domain, same_host.is_on ? " and shared memory" : "",
              ", with ", job_.size, " ranks", same_host.note.empty() ? "" : ". Within this host: ", same_host.note);
    if (same_host.warns)
        log_.warn("ranks on this host use ", provider_.provider, ", not shared memory: ", same_host.note);
    if (job_.rank == Rank(0)) {
        for (const std::string& caution : ofi::cautions(provider_.provider, limits_->transport.peers))
            log_.warn(caution);
    }
}

Patience RuntimeCore::patience(bool crowded) const noexcept {
    const Timeout before_explaining = *settings_.explain_after;
    return {*settings_.wait, crowded, *settings_.close_timeout,
            before_explaining == Timeout() ? forever : before_explaining};
}

// It has nothing to agree on, and the exchanges would take time and memory by the square of the ranks.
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
    reception_ = std::make_unique<Reception>(Key(""), 0, log_);

    World::Berth berth = world->join(*limits_, worker_count_);
    for (std::unique_ptr<Transport>& transport : berth.transports) {
        add_worker(std::move(transport), berth.cards, patience(false)).timekeeper().begin(nullptr, nullptr, log_);
    }
    provider_ = workers_.front()->transport().info();
}

WorkerCore& RuntimeCore::add_worker(std::unique_ptr<Transport> transport, std::span<const Card> cards,
                                    Patience patience) {
    const auto self = static_cast<PeerIndex>(std::size_t{job_.rank.value()} * worker_count_ + workers_.size());
    return *workers_.emplace_back(std::make_unique<WorkerCore>(
        std::move(transport), *limits_, PeerTable(self, worker_count_, cards), *reception_, patience, shared_workers_));
}

std::vector<Whereabouts> RuntimeCore::greet(const Options& options, bool provider_is_given) {
    const Environment environment = read_environment();
    const std::string workers = std::to_string(worker_count_);
    const std::vector<Fields> all = together(job_, [&] {
        const std::size_t peers = std::size_t{job_.size} * worker_count_;
        check_workers(worker_count_, peers);
        settings_ = resolve_settings(options.settings, environment);
        limits_.emplace(settings_, peers);
        log_ = Log(*settings_.log, job_.rank);
        observation_.emplace(settings_, job_.rank, log_);
        open_reception(options.connections);
        const bool wildcard = needs_wildcard(options.connections, reception_->entrance);
        const Whereabouts own =
            own_whereabouts(settings_, provider_is_given || names_provider(options.fabric, settings_));
        return Fields{workers,
                      wildcard ? "wildcard" : "",
                      own.host,
                      own.sharing,
                      std::string(1, static_cast<char>(own.wish)),
                      std::to_string(count_rails(options.fabric, settings_)),
                      observation_->announcement()};
    });
    if (job_.rank == Rank(0)) {
        for (const std::string& warning : unknown_variables(environment)) log_.warn(warning);
    }
    for (std::size_t rank = 0; rank < all.size(); ++rank) {
        if (all[rank].at(GreetingField::workers) != workers) {
            fail(Code::launch_failed, "rank ", rank, " has ", printable(all[rank][GreetingField::workers]),
                 " workers and this rank ", workers, ", but Options::workers must be the same on all");
        }
        if (all[rank].at(GreetingField::rails) != all[0].at(GreetingField::rails)) {
            fail(Code::launch_failed, "rank ", rank, " has ", printable(all[rank][GreetingField::rails]),
                 " rails and rank 0 has ", printable(all[0][GreetingField::rails]),
                 ", but WEFT_RAILS must name as many on all");
        }
    }
    std::vector<Whereabouts> ranks;
    ranks.reserve(all.size());
    for (const Fields& fields : all) {
        observation_->hear(fields.at(GreetingField::observation));
        ranks.push_back({fields.at(GreetingField::host), fields.at(GreetingField::sharing),
                         static_cast<Whereabouts::Wish>(fields.at(GreetingField::wish).at(0))});
    }
    // In a job on several hosts, peers from outside must come by the network that the job uses.
    if (count_ranks_beside(job_.rank, ranks) == job_.size) {
        choose_local_address(std::any_of(
            all.begin(), all.end(), [](const Fields& fields) { return !fields.at(GreetingField::wildcard).empty(); }));
    }
    return ranks;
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

std::vector<Card> RuntimeCore::exchange_cards() const {
    const std::vector<Fields> all = together(job_, [&] {
        Secrets secrets;
        return Fields{struct_as_text(Card{secrets.next(), limits_->terms, secrets.next()})};
    });
    std::vector<Card> cards;
    for (const Fields& fields : all) cards.insert(cards.end(), worker_count_, decode_card(fields.at(0)));
    return cards;
}

void RuntimeCore::start_workers(std::vector<std::unique_ptr<Transport>> transports, std::span<const Card> cards,
                                const SameHost& same_host, Patience patience) {
    together(job_, [&] {
        for (std::unique_ptr<Transport>& transport : transports) {
            if (same_host.neighbourhood) {
                transport = std::make_unique<local::LocalTransport>(std::move(transport), same_host.neighbourhood,
                                                                    workers_.size(), limits_->transport);
            }
            add_worker(std::move(transport), cards, patience);
        }
        return Fields{};
    });
}

}  // namespace weft::detail
