#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace weft::detail {

/// An IPv4 or IPv6 address. IPv4 is stored in its mapped form, ::ffff:a.b.c.d.
struct IpAddress {
    static IpAddress version_4(std::uint32_t number) noexcept;

    /// The wildcard address. It covers both IP versions where one socket can.
    static IpAddress everywhere();

    [[nodiscard]] bool is_version_4() const noexcept;
    [[nodiscard]] bool is_loopback() const noexcept;
    [[nodiscard]] bool is_wildcard() const noexcept;
    [[nodiscard]] std::string text() const;
    bool operator==(const IpAddress&) const noexcept = default;

    std::array<std::uint8_t, 16> bytes{};
    std::uint32_t scope = 0;  // the interface of a link-local address
};

struct SocketAddress {
    /// Empty unless the bytes are a `sockaddr_in` or a `sockaddr_in6`.
    static std::optional<SocketAddress> decode(std::span<const std::byte> bytes) noexcept;

    /// Where a socket is bound, and what it is connected to.
    static std::optional<SocketAddress> of_socket(int socket) noexcept;
    static std::optional<SocketAddress> of_peer(int socket) noexcept;

    /// The bytes that `decode` takes. A `sockaddr_in` holds only addresses of version 4.
    [[nodiscard]] std::string encode(bool as_version_6) const;
    [[nodiscard]] std::string encode() const { return encode(!host.is_version_4()); }

    /// "10.0.0.1:80" or "[::1]:80".
    [[nodiscard]] std::string text() const;

    IpAddress host;
    std::uint16_t port = 0;
};

/// The two ends of a TCP connection, as this end sees them.
struct Route {
    [[nodiscard]] bool stays_on_host() const noexcept { return remote.is_loopback() || remote == local; }

    IpAddress local;
    IpAddress remote;
};

}  // namespace weft::detail
