#include "api/network.hpp"

#include "api/backends.hpp"
#include "base/locality.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/network_choice.hpp"
#include "transport/rails.hpp"

#include <sched.h>

#include <algorithm>
#include <utility>

namespace weft::detail {
namespace {

void keep_common(Fields& names, const Fields& others) {
    std::erase_if(names, [&](const std::string& name) { return std::ranges::count(others, name) == 0; });
}

}  // namespace

Network::Network(const Job& job, const Fabric& fabric, const Settings& resolved, Log log, Backend* given)
    : job_(job), rails_(list_of_names(*resolved.rails)) {
    if (rails_.empty()) rails_.push_back(fabric.domain);
    for (const std::string& rail : rails_) {
        if (given == nullptr) owned_.push_back(make_backend({fabric.provider, fabric.fabric, rail}, resolved, log));
        backends_.push_back(given != nullptr ? given : owned_.back().get());
    }
}

// Provider names are compared whole, because tcp and tcp;ofi_rxm use different wire protocols.
std::vector<std::string> Network::agree_on_providers(std::size_t peers, bool one_host) const {
    const std::vector<Fields> all = run_on_all_ranks(job_, [&] {
        Fields own = backends_[0]->candidates(peers, one_host);
        for (Backend* const rail : std::span(backends_).subspan(1)) keep_common(own, rail->candidates(peers, one_host));
        if (own.empty()) fail(Code::no_provider, "no provider has all of WEFT_RAILS: ", quote(join(rails_, ",")));
        return own;
    });
    Fields common = all.front();
    for (std::size_t rank = 1; rank < all.size(); ++rank) {
        const Fields before = common;
        keep_common(common, all[rank]);
        if (common.empty()) {
            fail(Code::no_provider, "the ranks have no provider in common: rank ", rank, " can use ",
                 printable(join(all[rank], ", ")), ", and the ranks before it ", printable(join(before, ", ")),
                 ". Give all the same WEFT_BACKEND, FI_PROVIDER and libfabric.");
        }
    }
    return common;
}

std::vector<std::unique_ptr<Transport>> Network::open(const std::string& provider, std::size_t workers,
                                                      const TransportOptions& options, bool one_host) const {
    std::vector<std::vector<std::unique_ptr<Transport>>> rails_of(workers);
    for (Backend* const backend : backends_) {
        if (!one_host) backend->use_interface(agree_on_network(job_, [&] { return backend->interfaces(provider); }));
    }
    const std::vector<Fields> all = run_on_all_ranks(job_, [&] {
        Fields addresses;
        for (auto& rails : rails_of) {
            for (Backend* const backend : backends_) {
                addresses.push_back(
                    rails.emplace_back(backend->open(provider, Rails::share_of(options, backends_.size())))->address());
            }
        }
        return addresses;
    });

    std::vector<std::unique_ptr<Transport>> transports;
    run_on_all_ranks(job_, [&] {
        for (std::size_t rail = 0; rail < backends_.size(); ++rail) {
            std::vector<Address> addresses(options.peers);
            for (std::size_t peer = 0; peer < options.peers; ++peer) {
                addresses[peer] = all[peer / workers].at(peer % workers * backends_.size() + rail);
            }
            for (const auto& rails : rails_of) rails[rail]->set_peers(addresses);
        }
        const auto locality = backends_.size() > 1 ? std::make_shared<const Locality>(rails_) : nullptr;
        for (auto& rails : rails_of) {
            const auto nearest = [locality] { return locality->nearest_to(sched_getcpu()); };
            transports.push_back(locality ? std::make_unique<Rails>(std::move(rails), options.peers, nearest)
                                          : std::move(rails[0]));
        }
        return Fields{};
    });
    return transports;
}

}  // namespace weft::detail
