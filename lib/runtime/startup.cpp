#include "base/secrets.hpp"
#include "base/settings.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/launcher.hpp"
#include "runtime/runtime_core.hpp"
#include "wire/codec.hpp"
#include "wire/frame.hpp"

#include <algorithm>
#include <thread>
#include <utility>

namespace weft::detail {
namespace {

constexpr std::uint16_t most_workers = 1024;

std::string encode(const Card& card) {
    return {reinterpret_cast<const char*>(&card), sizeof(card)};
}

Card decode_card(const std::string& field) {
    const Card card = field.size() == sizeof(Card) ? wire::load<Card>(std::as_bytes(std::span(field)).data()) : Card{};
    if (card.terms.frame_limit < wire::least_frame_limit || card.terms.frame_limit % payload_alignment != 0 ||
        card.terms.window == 0 || card.terms.frame_window == 0 || card.terms.tag_window < least_tag_window) {
        fail(Code::launch_failed, "the job's allgather returned damaged data");
    }
    return card;
}

}  // namespace

RuntimeCore::RuntimeCore(const Options& options, Backend& backend)
    : job_(options.job ? *options.job : find_job()), worker_count_(options.workers) {
    check_job(job_);
    const std::size_t ranks_here = greet(options);
    const Patience patience{*settings_.wait, ranks_here * worker_count_ > std::thread::hardware_concurrency(),
                            *settings_.close_timeout};

    const std::vector<std::string> providers = agree_on_providers(backend, ranks_here == job_.size);
    for (const std::string& provider : providers) {
        try {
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
    if (*settings_.progress == Progress::thread) {
        for (const auto& worker : workers_) worker->start_thread({});
    }
}

// Returns how many ranks are on this host.
std::size_t RuntimeCore::greet(const Options& options) {
    const Environment environment = read_environment();
    Fields own{std::to_string(worker_count_), host_identity()};
    const std::vector<Fields> all = together(job_, [&] {
        const std::size_t peers = std::size_t{job_.size} * worker_count_;
        if (worker_count_ == 0 || worker_count_ > most_workers || peers > wire::Envelope::max_sources) {
            fail(Code::invalid_argument, "Options::workers is ", worker_count_, ", but must be 1 to ", most_workers,
                 ", and at most ", wire::Envelope::max_sources, " in the whole job");
        }
        settings_ = resolve_settings(options.settings, environment);
        limits_.emplace(settings_, peers);
        return own;
    });
    log_ = Log(*settings_.log, job_.rank);
    if (job_.rank == Rank(0)) {
        for (const std::string& warning : unknown_variables(environment)) log_.warn(warning);
    }
    for (std::size_t rank = 0; rank < all.size(); ++rank) {
        if (all[rank].at(0) != own[0]) {
            fail(Code::launch_failed, "rank ", rank, " has ", printable(all[rank][0]), " workers and this rank ",
                 own[0], ", but Options::workers must be the same on all");
        }
    }
    return static_cast<std::size_t>(std::count(all.begin(), all.end(), own));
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
                 ". Give all the same FI_PROVIDER and libfabric.");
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
            fields.push_back(encode({secrets.next(), limits_->terms}));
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
                                                            PeerTable(self, worker_count_, cards), log_, patience));
        }
        return Fields{};
    });
}

}  // namespace weft::detail
