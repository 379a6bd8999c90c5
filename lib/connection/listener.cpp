#include "connection/listener.hpp"

#include "base/host_port.hpp"
#include "base/tcp.hpp"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

namespace weft::detail {

TcpListener::HandoffQueue::HandoffQueue() : doorbell(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd") {}

TcpListener::TcpListener(std::string_view address, std::uint16_t workers) : queues_(workers) {
    const HostPort given = HostPort::parse(address);
    port_ = given.port;
    int error = 0;
    // A name may resolve to several addresses, and this host need not have all of them.
    for (const SocketAddress& each :
         given.host.empty() ? std::vector{SocketAddress{IpAddress::everywhere()}} : given.resolve()) {
        error = listen_at({each.host, port_});
        const bool absent = error == EADDRNOTAVAIL || error == EAFNOSUPPORT;
        if (error == 0 || absent || (given.port == 0 && !sockets_.empty())) continue;
        sockets_.clear();
        break;
    }
    if (sockets_.empty()) fail(Code::launch_failed, "cannot listen at ", quote(address), ": ", describe_errno(error));
}

// Returns an errno, or 0.
int TcpListener::listen_at(SocketAddress address) {
    const int opened = open_tcp_socket(address.host);
    if (opened < 0) return errno;
    FileDescriptor socket(opened, "socket");
    const int on = 1;  // so that a restarted server can bind the port at once
    setsockopt(opened, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    if (const int error = bind_and_listen(opened, address); error != 0) return error;
    port_ = SocketAddress::of_socket(opened).value_or(address).port;
    sockets_.push_back(std::move(socket));
    hosts_.push_back(address.host);
    return 0;
}

bool TcpListener::is_on_loopback() const noexcept {
    return std::all_of(hosts_.begin(), hosts_.end(), [](const IpAddress& host) { return host.is_loopback(); });
}

std::size_t TcpListener::max_pending_accepts() const noexcept {
    constexpr std::size_t in_all = 256;  // a quarter of the usual limit on descriptors
    return std::max<std::size_t>(in_all / queues_.size(), 16);
}

std::uint16_t TcpListener::worker_for(const wire::Hello& hello) {
    if (hello.worker == wire::Hello::any_worker) return static_cast<std::uint16_t>(turn_++ % queues_.size());
    if (hello.worker < queues_.size()) return static_cast<std::uint16_t>(hello.worker);
    fail(Code::refused, "worker ", hello.worker, " was asked for, and the server has workers 0 to ",
         queues_.size() - 1);
}

void TcpListener::hand_off(std::uint16_t worker, Handoff handoff) {
    const std::scoped_lock lock(mutex_);
    HandoffQueue& queue = queues_[worker];
    if (queue.handoffs.size() == max_pending_accepts()) queue.handoffs.pop_front();
    queue.handoffs.push_back(std::move(handoff));
    eventfd_write(queue.doorbell.get(), 1);
}

std::deque<Handoff> TcpListener::take_handoffs(std::uint16_t worker) {
    const std::scoped_lock lock(mutex_);
    eventfd_t rings = 0;
    eventfd_read(queues_[worker].doorbell.get(), &rings);
    return std::exchange(queues_[worker].handoffs, {});
}

void TcpListener::close() noexcept {
    for (const FileDescriptor& socket : sockets_) shutdown(socket.get(), SHUT_RDWR);
}

}  // namespace weft::detail
