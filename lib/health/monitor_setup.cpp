#include "health/monitor_setup.hpp"

#include "base/host_port.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/network_choice.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>

#include <algorithm>

namespace weft::detail {
namespace {

std::optional<SocketAddress> decode_address(std::string_view bytes) noexcept {
    return SocketAddress::decode(std::as_bytes(std::span(bytes)));
}

std::optional<IpAddress> host_in(const sockaddr* address) noexcept {
    if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return std::nullopt;
    const std::size_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    return decode_address({reinterpret_cast<const char*>(address), size})->host;
}

std::vector<NetworkInterface> outward_interfaces() {
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0) return {};
    const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
    std::vector<NetworkInterface> interfaces;
    for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
        const std::optional<IpAddress> host = host_in(each->ifa_addr);
        std::optional<IpAddress> subnet = host_in(each->ifa_netmask);
        if (!host || !subnet || host->is_loopback() || host->scope != 0 || (each->ifa_flags & IFF_RUNNING) == 0)
            continue;
        std::ranges::transform(host->bytes, subnet->bytes, subnet->bytes.begin(), std::bit_and<>());
        interfaces.push_back({each->ifa_name, subnet->text(), host->text()});
    }
    return interfaces;
}

/// Chooses the interface for the monitor ports. If the fabric's address is an IP address it is preferred, because it is
/// known to reach the other hosts.
std::optional<NetworkInterface> agree_on_interface(const Job& job, const Address& fabric_address) {
    return agree_on_network(job, [&]() -> std::vector<NetworkInterface> {
        const std::optional<SocketAddress> own = decode_address(fabric_address);
        if (!own || own->host.is_wildcard() || own->host.is_loopback() || own->host.scope != 0)
            return outward_interfaces();
        return {{"the fabric's", "", own->host.text()}};
    });
}

/// A firewall that rejects connections looks just like a dead rank. So at start-up, while all ranks are known to be
/// alive, each rank tests a connection to another host.
void try_another_host(const Job& job, std::span<const RankLocation> ranks, const MonitorPorts& monitor_ports) {
    std::uint32_t other = job.rank.value();
    while (ranks[other].host == ranks[job.rank.value()].host) other = (other + 1) % job.size;
    // Spread the tests over that host's ranks, so that no listen queue overflows.
    const auto ranks_here = static_cast<std::uint32_t>(count_ranks_on_host(job.rank, ranks));
    if (const std::uint32_t peer = (job.rank.value() + ranks_here) % job.size;
        ranks[peer].host != ranks[job.rank.value()].host)
        other = peer;

    constexpr int timeout_in_milliseconds = 3500;
    MonitorSocket socket(monitor_ports.of(other));
    pollfd state{socket.descriptor(), socket.events(), 0};
    int ready = 0;
    while ((ready = poll(&state, 1, timeout_in_milliseconds)) < 0 && errno == EINTR) {
    }
    if (const int error = ready > 0 ? socket.update() : ETIMEDOUT; error != 0) {
        fail(Code::transport_error, "cannot connect to rank ", other, " at ", monitor_ports.of(other).text(), ": ",
             describe_errno(error));
    }
}

}  // namespace

std::unique_ptr<MonitorPorts> open_monitor_ports(const Job& job, std::span<const RankLocation> ranks,
                                                 const Address& fabric_address, std::size_t workers, Log log) {
    const bool one_host = count_ranks_on_host(job.rank, ranks) == job.size;
    std::unique_ptr<MonitorPorts> monitor_ports;
    try {
        const std::optional<NetworkInterface> interface =
            one_host ? std::nullopt : agree_on_interface(job, fabric_address);
        const std::vector<Fields> all = run_on_all_ranks(job, [&] {
            if (!one_host && !interface) fail(Code::transport_error, "no interface has an IP address");
            monitor_ports = std::make_unique<MonitorPorts>(
                one_host ? IpAddress::version_4(INADDR_LOOPBACK) : HostPort{interface->address}.resolve()[0].host,
                workers);
            return Fields{monitor_ports->own().encode()};
        });
        std::vector<SocketAddress> addresses;
        addresses.reserve(all.size());
        for (const Fields& fields : all) addresses.push_back(decode_address(fields.at(0)).value_or(SocketAddress()));
        monitor_ports->set_addresses(std::move(addresses));
        if (!one_host) {
            run_on_all_ranks(job, [&] {
                try_another_host(job, ranks, *monitor_ports);
                return Fields{};
            });
        }
        return monitor_ports;
    } catch (const Error& error) {
        // Every rank gets here, because each step fails on all ranks or none. If the launcher has gone, this throws
        // again.
        run_on_all_ranks(job, [] { return Fields{}; });
        if (job.rank == Rank(0)) {
            log.warn(
                "a rank's death may go unnoticed without WEFT_SILENCE_LIMIT, since the ranks cannot reach each other "
                "by TCP: ",
                error.what());
        }
        return nullptr;
    }
}

}  // namespace weft::detail
