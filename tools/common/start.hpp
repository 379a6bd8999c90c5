#pragma once

#include "common/waiter.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tool {

inline constexpr std::uint16_t default_port = 9228;  // as in fabtests
inline constexpr Seconds default_client_timeout{60};

/// What the command line says of how a test's processes find each other. Hosts have no brackets.
struct Start {
    enum class Way : std::uint8_t { job, server, client };

    std::optional<std::string> host;
    std::optional<std::string> listen_host;
    std::optional<std::uint16_t> server_port;
    std::optional<std::uint16_t> client_port;
    std::optional<Seconds> timeout;

    /// A host makes a client, and a place to listen a server. Otherwise it is a job if a launcher is there.
    [[nodiscard]] Way way() const;

    // Either flag for the port serves either end, so that both can have the same command line.
    [[nodiscard]] std::uint16_t port_to_listen() const {
        return server_port.value_or(client_port.value_or(default_port));
    }
    [[nodiscard]] std::uint16_t port_to_connect() const {
        return client_port.value_or(server_port.value_or(default_port));
    }
};

/// A name or an address, without any brackets. Empty if the text is neither, as when it has a port.
std::optional<std::string> read_host(std::string_view text);

/// In the form that weft takes.
std::string address_of(const std::string& host, std::uint16_t port);

/// Whether all of the host's addresses are. Throws if it has none.
bool is_loopback(const std::string& host);

}  // namespace tool
