#include "connection/entrance.hpp"

#include "base/host_port.hpp"
#include "connection/tcp.hpp"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

namespace weft::detail {

Entrance::Tray::Tray() : bell(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd") {}

Entrance::Entrance(std::string_view address, std::uint16_t workers) : trays_(workers) {
    const HostPort given = HostPort::parse(address);
    port_ = given.port;
    int error = 0;
    // A name may stand for several addresses, of which this host need not have all.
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

// Returns the system's error, or 0.
int Entrance::listen_at(SocketAddress address) {
    const int opened = open_tcp_socket(address.host);
    if (opened < 0) return errno;
    FileDescriptor socket(opened, "socket");
    const int on = 1;  // so that a server can be started again at once
    setsockopt(opened, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    if (const int error = bind_and_listen(opened, address); error != 0) return error;
    port_ = SocketAddress::of_socket(opened).value_or(address).port;
    sockets_.push_back(std::move(socket));
    hosts_.push_back(address.host);
    return 0;
}

bool Entrance::is_on_loopback() const noexcept {
    return std::all_of(hosts_.begin(), hosts_.end(), [](const IpAddress& host) { return host.is_loopback(); });
}

std::size_t Entrance::most_waiting() const noexcept {
    constexpr std::size_t in_all = 256;  // a quarter of the usual limit on descriptors
    return std::max<std::size_t>(in_all / trays_.size(), 16);
}

std::uint16_t Entrance::worker_for(const wire::Hello& hello) {
    if (hello.worker == wire::Hello::any_worker) return static_cast<std::uint16_t>(turn_++ % trays_.size());
    if (hello.worker < trays_.size()) return static_cast<std::uint16_t>(hello.worker);
    fail(Code::refused, "worker ", hello.worker, " was asked for, and the server has workers 0 to ", trays_.size() - 1);
}

void Entrance::refer(std::uint16_t worker, Referral referral) {
    const std::scoped_lock lock(mutex_);
    Tray& tray = trays_[worker];
    if (tray.referrals.size() == most_waiting()) tray.referrals.pop_front();
    tray.referrals.push_back(std::move(referral));
    eventfd_write(tray.bell.get(), 1);
}

std::deque<Referral> Entrance::take_referrals(std::uint16_t worker) {
    const std::scoped_lock lock(mutex_);
    eventfd_t rings = 0;
    eventfd_read(trays_[worker].bell.get(), &rings);
    return std::exchange(trays_[worker].referrals, {});
}

void Entrance::close() noexcept {
    for (const FileDescriptor& socket : sockets_) shutdown(socket.get(), SHUT_RDWR);
}

}  // namespace weft::detail
