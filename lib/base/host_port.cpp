#include "base/host_port.hpp"

#include "base/text.hpp"

#include <netdb.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <memory>

namespace weft::detail {

HostPort HostPort::parse(std::string_view text) {
    const auto refuse = [text](std::string_view why) {
        fail(Code::invalid_argument, "the address ", quote(text), ' ', why,
             ". Write it as in node7:9228, 10.0.0.7:9228 or [::1]:9228.");
    };
    const std::string_view whole = trim(text);
    const std::size_t colon = whole.rfind(':');
    if (colon == std::string_view::npos || whole.ends_with(']')) refuse("has no port");

    std::string_view host = whole.substr(0, colon);
    if (host.starts_with('[') && host.ends_with(']') && host.size() > 2) {
        host = host.substr(1, host.size() - 2);
    } else if (host.find_first_of(":[]") != std::string_view::npos) {
        refuse("needs brackets around its IPv6 address, and then a port");
    }
    if (host.find('\0') != std::string_view::npos) refuse("has a null character");

    HostPort parsed{std::string(host)};
    const std::string_view digits = whole.substr(colon + 1);
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), parsed.port);
    if (error != std::errc() || end != digits.data() + digits.size()) refuse("needs a port from 0 to 65535");
    return parsed;
}

std::vector<SocketAddress> HostPort::resolve() const {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    if (const int result = getaddrinfo(host.c_str(), nullptr, &hints, &found); result != 0) {
        const std::string cause = result == EAI_SYSTEM ? describe_errno(errno) : gai_strerror(result);
        fail(Code::invalid_argument, "cannot look up the host ", quote(host), ": ", cause);
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> entries(found, freeaddrinfo);

    std::vector<SocketAddress> addresses;
    for (const addrinfo* entry = entries.get(); entry != nullptr; entry = entry->ai_next) {
        const auto address =
            SocketAddress::decode({reinterpret_cast<const std::byte*>(entry->ai_addr), entry->ai_addrlen});
        const auto same = [&](const SocketAddress& known) { return known.host == address->host; };
        if (address && std::none_of(addresses.begin(), addresses.end(), same))
            addresses.push_back({address->host, port});
    }
    if (addresses.empty()) fail(Code::invalid_argument, "the host ", quote(host), " has no IP address");
    return addresses;
}

}  // namespace weft::detail
