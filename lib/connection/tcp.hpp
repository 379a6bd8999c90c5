#pragma once

#include "base/ip_address.hpp"

// The system's calls for TCP sockets that never block.
namespace weft::detail {

/// Of the host's version of IP. -1, with `errno` set, on failure.
int open_tcp_socket(const IpAddress& host) noexcept;

// These return the system's error, or 0.
int bind_and_listen(int socket, const SocketAddress& address);
int begin_connecting(int socket, const SocketAddress& address);
int take_socket_error(int socket) noexcept;

/// With nobody listening, a socket that happens to get the port that it connects to reaches itself.
inline bool is_self_connection(const SocketAddress& local, const SocketAddress& remote) noexcept {
    return local.host == remote.host && local.port == remote.port;
}

/// With this a host that has gone is noticed in half a minute. One whose process is only stopped still answers.
void keep_alive(int socket) noexcept;

}  // namespace weft::detail
