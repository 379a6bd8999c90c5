#include "bootstrap/network_choice.hpp"

#include "base/text.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/host.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <tuple>

namespace weft::detail {
namespace {

/// Which hosts have each address and each subnet.
class NetworkCensus {
public:
    explicit NetworkCensus(const std::vector<Site>& sites) {
        for (const Site& site : sites) {
            hosts_.insert(site.host);
            for (const NetworkInterface& interface : site.interfaces) {
                holders_[interface.address].insert(site.host);
                subnets_.try_emplace(interface.subnet, Subnet{subnets_.size()}).first->second.hosts.insert(site.host);
            }
        }
    }

    /// Lower is better. An address that many hosts have, as on a container bridge, leads to none of them. Without a
    /// subnet that all are on, the job depends on routing, and must not mix IP versions.
    [[nodiscard]] auto cost(const NetworkInterface& interface) const {
        const Subnet& subnet = subnets_.at(interface.subnet);
        const std::size_t absent = hosts_.size() - subnet.hosts.size();
        const bool routed_version_6 = absent != 0 && interface.address.find(':') != std::string::npos;
        return std::tuple(holders_.at(interface.address).size(), routed_version_6, absent, subnet.first_seen);
    }

private:
    struct Subnet {
        std::size_t first_seen = 0;  // settles a tie in the same way on every host
        std::set<std::string_view> hosts = {};
    };

    std::set<std::string_view> hosts_;
    std::map<std::string_view, std::set<std::string_view>> holders_;
    std::map<std::string_view, Subnet> subnets_;
};

}  // namespace

std::vector<std::optional<NetworkInterface>> choose_interfaces(const std::vector<Site>& sites) {
    const NetworkCensus census(sites);
    std::vector<std::optional<NetworkInterface>> choices(sites.size());
    std::map<std::string_view, std::size_t> first_users;
    for (std::size_t rank = 0; rank < sites.size(); ++rank) {
        if (sites[rank].interfaces.empty()) continue;
        const NetworkInterface& best = *std::ranges::min_element(
            sites[rank].interfaces, {}, [&](const NetworkInterface& interface) { return census.cost(interface); });
        const std::size_t other = first_users.try_emplace(best.address, rank).first->second;
        if (sites[other].network != sites[rank].network) {
            fail(Code::launch_failed, "ranks ", other, " and ", rank, " are on different hosts, but both would use ",
                 printable(best.address), " (", printable(best.name),
                 "). Name an interface that joins the hosts, with FI_TCP_IFACE or Fabric::domain.");
        }
        choices[rank] = best;
    }
    return choices;
}

std::optional<NetworkInterface> agree_on_network(const Job& job,
                                                 const std::function<std::vector<NetworkInterface>()>& interfaces) {
    const std::vector<Fields> all = run_on_all_ranks(job, [&] {
        Fields fields{host_identity(), network_identity()};
        for (const NetworkInterface& each : interfaces())
            fields.insert(fields.end(), {each.name, each.subnet, each.address});
        return fields;
    });
    std::vector<Site> sites;
    for (const Fields& fields : all) {
        if (fields.size() % 3 != 2) refuse_damaged_exchange();
        Site& site = sites.emplace_back(Site{fields[0], fields[1], {}});
        for (std::size_t at = 2; at < fields.size(); at += 3) {
            site.interfaces.push_back({fields[at], fields[at + 1], fields[at + 2]});
        }
    }
    return choose_interfaces(sites)[job.rank.value()];
}

}  // namespace weft::detail
