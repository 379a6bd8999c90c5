#pragma once

#include <weft/completion.hpp>
#include <weft/peer.hpp>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft {

/// How a runtime connects to processes outside its job. An address is "host:port", where the host is a name, an IPv4
/// address or an IPv6 address in brackets.
struct Connections {
    /// Accept clients at this address. With no host, as in ":9228", on every interface. Port 0 takes any that is free.
    std::string listen = {};
    /// Let `Worker::connect` reach other hosts. Without it, a job on one host keeps the tcp provider on loopback.
    bool remote = false;
    /// The connections that each worker may have at once, up to 2^20. Further clients are refused.
    std::uint32_t limit = 65536;
};

struct ConnectOptions {
    /// Which of the server's workers to connect to. If it is empty, the server picks one round-robin.
    std::optional<std::uint16_t> worker = 0;
    /// How long to keep trying, so that the client may start first.
    Timeout timeout = std::chrono::minutes(1);
    Completion completion = {};
    /// Gets what `connect` returns, before any callback can run on another thread.
    Peer* peer = nullptr;
};

/// A new connection, as `Worker::on_join` gives it. A callback that needs only the peer can take a `Peer`.
struct Join {
    operator Peer() const noexcept { return peer; }  // NOLINT(google-explicit-constructor)

    Peer peer;
    /// The other end's address, such as "10.0.0.7:41562". Valid until the callback returns.
    std::string_view address;
};

struct DisconnectOptions {
    /// After this long the connection is aborted. The default is the `close_timeout` setting, or a minute.
    std::optional<Timeout> timeout = {};
    Completion completion = {};
};

}  // namespace weft
