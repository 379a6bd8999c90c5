#include "common/start.hpp"

#include "common/launcher.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>

#include <cstring>
#include <memory>
#include <stdexcept>

namespace tool {
namespace {

bool is_loopback_address(const addrinfo& entry) {
    if (entry.ai_family == AF_INET) {
        sockaddr_in address{};
        std::memcpy(&address, entry.ai_addr, sizeof(address));
        return ntohl(address.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    }
    sockaddr_in6 address{};
    std::memcpy(&address, entry.ai_addr, sizeof(address));
    const in6_addr& ip = address.sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(&ip) || (IN6_IS_ADDR_V4MAPPED(&ip) && ip.s6_addr[12] == IN_LOOPBACKNET);
}

}  // namespace

Start::Way Start::way() const {
    if (host) return Way::client;
    return listen_host || server_port || !has_launcher() ? Way::server : Way::job;
}

std::optional<std::string> read_host(std::string_view text) {
    if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
    if (text.empty() || text.find_first_of("[]") != std::string_view::npos) return std::nullopt;
    if (text.find(':') != std::string_view::npos) {
        const std::string without_zone(text.substr(0, text.find('%')));
        in6_addr address{};
        if (inet_pton(AF_INET6, without_zone.c_str(), &address) != 1) return std::nullopt;
    }
    return std::string(text);
}

std::string address_of(const std::string& host, std::uint16_t port) {
    return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

bool is_loopback(const std::string& host) {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* first = nullptr;
    if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &first); error != 0) {
        throw std::runtime_error(fmt::format("cannot find the host \"{}\": {}", host, gai_strerror(error)));
    }
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
    for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
        if (!is_loopback_address(*entry)) return false;
    }
    return true;
}

}  // namespace tool
