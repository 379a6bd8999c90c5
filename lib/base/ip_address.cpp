#include "base/ip_address.hpp"

#include "base/text.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace weft::detail {
namespace {

constexpr std::size_t mapped_prefix = 12;

std::optional<SocketAddress> ask(int socket, int (*call)(int, sockaddr*, socklen_t*)) noexcept {
    sockaddr_storage address{};
    socklen_t size = sizeof(address);
    if (call(socket, reinterpret_cast<sockaddr*>(&address), &size) != 0) return std::nullopt;
    return SocketAddress::decode(std::as_bytes(std::span(&address, 1)).first(size));
}

}  // namespace

IpAddress IpAddress::version_4(std::uint32_t number) noexcept {
    IpAddress address{.bytes = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};
    const std::uint32_t in_order = htonl(number);
    std::memcpy(&address.bytes[mapped_prefix], &in_order, sizeof(in_order));
    return address;
}

IpAddress IpAddress::everywhere() {
    const int trial = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int only_6 = 1;
    socklen_t size = sizeof(only_6);
    if (trial >= 0) {
        getsockopt(trial, IPPROTO_IPV6, IPV6_V6ONLY, &only_6, &size);
        close(trial);
    }
    return only_6 != 0 ? version_4(INADDR_ANY) : IpAddress();
}

bool IpAddress::is_version_4() const noexcept {
    return std::equal(bytes.begin(), bytes.begin() + mapped_prefix, version_4(0).bytes.begin());
}

bool IpAddress::is_loopback() const noexcept {
    if (is_version_4()) return bytes[mapped_prefix] == IN_LOOPBACKNET;
    return std::memcmp(bytes.data(), &in6addr_loopback, bytes.size()) == 0;
}

bool IpAddress::is_wildcard() const noexcept {
    return *this == IpAddress() || *this == version_4(INADDR_ANY);
}

std::string IpAddress::text() const {
    std::array<char, INET6_ADDRSTRLEN> room{};
    const bool four = is_version_4();
    inet_ntop(four ? AF_INET : AF_INET6, &bytes[four ? mapped_prefix : 0], room.data(), room.size());
    return scope != 0 ? concat(room.data(), '%', scope) : room.data();
}

std::optional<SocketAddress> SocketAddress::decode(std::span<const std::byte> bytes) noexcept {
    if (sockaddr_in four{}; bytes.size() == sizeof(four)) {
        std::memcpy(&four, bytes.data(), sizeof(four));
        if (four.sin_family != AF_INET) return std::nullopt;
        return SocketAddress{IpAddress::version_4(ntohl(four.sin_addr.s_addr)), ntohs(four.sin_port)};
    }
    sockaddr_in6 six{};
    if (bytes.size() == sizeof(six)) std::memcpy(&six, bytes.data(), sizeof(six));
    if (six.sin6_family != AF_INET6) return std::nullopt;
    SocketAddress address{{.scope = six.sin6_scope_id}, ntohs(six.sin6_port)};
    std::memcpy(address.host.bytes.data(), &six.sin6_addr, sizeof(six.sin6_addr));
    return address;
}

std::optional<SocketAddress> SocketAddress::of_socket(int socket) noexcept {
    return ask(socket, getsockname);
}

std::optional<SocketAddress> SocketAddress::of_peer(int socket) noexcept {
    return ask(socket, getpeername);
}

std::string SocketAddress::encode(bool as_version_6) const {
    if (!as_version_6) {
        sockaddr_in four{};
        four.sin_family = AF_INET;
        four.sin_port = htons(port);
        std::memcpy(&four.sin_addr, &host.bytes[mapped_prefix], sizeof(four.sin_addr));
        return struct_as_text(four);
    }
    sockaddr_in6 six{};
    six.sin6_family = AF_INET6;
    six.sin6_port = htons(port);
    six.sin6_scope_id = host.scope;
    std::memcpy(&six.sin6_addr, host.bytes.data(), sizeof(six.sin6_addr));
    return struct_as_text(six);
}

std::string SocketAddress::text() const {
    return host.is_version_4() ? concat(host.text(), ':', port) : concat('[', host.text(), "]:", port);
}

}  // namespace weft::detail
