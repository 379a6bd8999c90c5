#pragma once

#include "common/waiter.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tool {

inline constexpr std::uint16_t default_port = 9228;  // as in fabtests
inline constexpr Seconds default_client_timeout{60};

/// The options that say how a test's processes find each other. Host names are stored without brackets.
struct Start {
    enum class Way : std::uint8_t { job, server, client };

    std::optional<std::string> host;
    std::optional<std::string> listen_host;
    std::optional<std::uint16_t> server_port;
    std::optional<std::uint16_t> client_port;
    std::optional<Seconds> timeout;

    /// A process is a client if it names a host, and a server if it names an address or port to listen on. Otherwise it
    /// is a rank of a job under a launcher, and a server without one.
    [[nodiscard]] Way way() const;

    // Each end falls back on the other's port flag, so that both can use the same command line.
    [[nodiscard]] std::uint16_t port_to_listen() const {
        return server_port.value_or(client_port.value_or(default_port));
    }
    [[nodiscard]] std::uint16_t port_to_connect() const {
        return client_port.value_or(server_port.value_or(default_port));
    }
};

/// Returns the name or address without brackets. Returns nothing if the text is neither, for example if it has a port.
std::optional<std::string> read_host(std::string_view text);

/// Formats a host and a port as `Worker::connect` expects them.
std::string address_of(const std::string& host, std::uint16_t port);

/// Whether every address of the host is a loopback address. Throws if the host has no address.
bool is_loopback(const std::string& host);

}  // namespace tool
