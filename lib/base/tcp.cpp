#include "base/tcp.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <string>

namespace weft::detail {
namespace {

/// `call` is `bind` or `connect`. Returns an errno, or 0.
int with_address(decltype(&connect) call, int socket, const SocketAddress& address) {
    const std::string bytes = address.encode();
    const auto size = static_cast<socklen_t>(bytes.size());
    return call(socket, reinterpret_cast<const sockaddr*>(bytes.data()), size) == 0 ? 0 : errno;
}

}  // namespace

int open_tcp_socket(const IpAddress& host) noexcept {
    return socket(host.is_version_4() ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

int bind_and_listen(int socket, const SocketAddress& address) {
    if (const int error = with_address(bind, socket, address); error != 0) return error;
    return listen(socket, SOMAXCONN) == 0 ? 0 : errno;
}

int begin_connecting(int socket, const SocketAddress& address) {
    const int error = with_address(connect, socket, address);
    return error == EINPROGRESS ? 0 : error;
}

int take_socket_error(int socket) noexcept {
    int error = 0;
    socklen_t size = sizeof(error);
    getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size);
    return error;
}

void keep_alive(int socket) noexcept {
    const auto set = [socket](int level, int name, int value) {
        setsockopt(socket, level, name, &value, sizeof(value));
    };
    set(IPPROTO_TCP, TCP_NODELAY, 1);
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
    set(IPPROTO_TCP, TCP_KEEPIDLE, 10);
    set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
    set(IPPROTO_TCP, TCP_KEEPCNT, 4);
    set(IPPROTO_TCP, TCP_USER_TIMEOUT, 30'000);  // while data is unacknowledged, the kernel sends no probes
}

}  // namespace weft::detail
