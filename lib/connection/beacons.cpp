#include "connection/beacons.hpp"

#include "connection/line.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

namespace weft::detail {
namespace {

FileDescriptor socket_for(const IpAddress& host) {
    return {socket(host.is_version_4() ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket"};
}

/// `call` is `bind` or `connect`. Returns the system's error, or 0.
int with_address(decltype(&connect) call, int socket, const SocketAddress& address) {
    const std::string bytes = address.encode();
    return call(socket, reinterpret_cast<const sockaddr*>(bytes.data()), static_cast<socklen_t>(bytes.size())) == 0
               ? 0
               : errno;
}

// So that no port is left in TIME_WAIT.
void reset_on_close(int socket) noexcept {
    const linger at_once{1, 0};
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

}  // namespace

Beacons::Beacons(const IpAddress& host) : listener_(socket_for(host)) {
    int error = with_address(bind, listener_.get(), {host});
    if (error == 0 && listen(listener_.get(), SOMAXCONN) != 0) error = errno;
    if (error != 0) fail(Code::transport_error, "cannot listen at ", host.text(), ": ", describe_errno(error));
    own_ = SocketAddress::of_socket(listener_.get()).value_or(SocketAddress{host});
}

void Beacons::tend() const noexcept {
    // For a listener these two fields are the length of its queue, and the limit on that.
    tcp_info info{};
    socklen_t size = sizeof(info);
    if (getsockopt(listener_.get(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0 ||
        info.tcpi_unacked <= info.tcpi_sacked / 2)
        return;
    constexpr int most_at_once = 256;
    for (int count = 0; count < most_at_once; ++count) {
        const int oldest = accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC);
        if (oldest < 0) return;
        reset_on_close(oldest);
        close(oldest);
    }
}

// Unlike closing, this works even if a forked child has the socket too. So such a child must not do it.
void Beacons::put_out() const noexcept {
    if (getpid() == process_) shutdown(listener_.get(), SHUT_RDWR);
}

Sightline::Sightline(const SocketAddress& beacon) : socket_(socket_for(beacon.host)) {
    keep_alive(socket_.get());
    reset_on_close(socket_.get());
    const int error = with_address(connect, socket_.get(), beacon);
    error_ = error == EINPROGRESS ? 0 : error;
}

short Sightline::events() const noexcept {
    return connected_ ? POLLIN : POLLOUT;
}

int Sightline::update() noexcept {
    socklen_t size = sizeof(error_);
    if (error_ == 0) getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error_, &size);
    if (error_ != 0) return error_;
    const std::optional<SocketAddress> local = SocketAddress::of_socket(socket_.get());
    const std::optional<SocketAddress> remote = SocketAddress::of_peer(socket_.get());
    if (connected_ || !local || !remote) return ECONNRESET;
    // With nobody listening, a socket that happens to get the beacon's port connects to itself.
    if (local->host == remote->host && local->port == remote->port) return ECONNREFUSED;
    connected_ = true;
    return 0;
}

}  // namespace weft::detail
