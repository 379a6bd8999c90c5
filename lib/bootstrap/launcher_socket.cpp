#include "bootstrap/launcher_socket.hpp"

#include "base/host_port.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace weft::detail {
namespace {

bool ready_within(int socket, short event, std::chrono::milliseconds timeout) {
    const auto end = std::chrono::steady_clock::now() + timeout;
    pollfd watched{socket, event, 0};
    while (true) {
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(end - std::chrono::steady_clock::now());
        const int ready = poll(&watched, 1, std::max(static_cast<int>(left.count()), 0));
        if (ready >= 0 || errno != EINTR) return ready != 0;
    }
}

/// Returns 0, or an errno.
int connect_within(int socket, const SocketAddress& address, std::chrono::milliseconds deadline) {
    const std::string bytes = address.encode();
    if (connect(socket, reinterpret_cast<const sockaddr*>(bytes.data()), static_cast<socklen_t>(bytes.size())) == 0)
        return 0;
    if (errno != EINPROGRESS) return errno;
    if (!ready_within(socket, POLLOUT, deadline)) return ETIMEDOUT;
    int error = 0;
    socklen_t size = sizeof(error);
    return getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

}  // namespace

LauncherSocket::LauncherSocket(int descriptor, std::string launcher)
    : descriptor_(descriptor, "opening the connection to the launcher"), launcher_(std::move(launcher)) {}

LauncherSocket LauncherSocket::inherit(const Variables& variables, const char* variable, std::string launcher) {
    const std::uint32_t number = required_number(variables, variable);
    const auto socket = static_cast<int>(number);
    if (!is_socket(number)) {
        fail(Code::launch_failed, variable, " is ", number, ", which is not ", launcher,
             "'s socket. A wrapper must pass it on; a child of a rank must unset the launcher's variables.");
    }
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    // Duplicate the descriptor, because MPI closes the original and its number may then be reused.
    return {fcntl(socket, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), std::move(launcher)};
}

LauncherSocket LauncherSocket::connect(const Variables& variables, const char* variable, std::string launcher,
                                       std::chrono::milliseconds deadline) {
    const std::string target(variables(variable));
    std::vector<SocketAddress> addresses;
    std::string reason;
    try {
        addresses = HostPort::parse(target).resolve();
    } catch (const Error& error) {
        reason = error.what();
        if (reason.ends_with('.')) reason.pop_back();
    }
    for (const SocketAddress& address : addresses) {
        const int family = address.host.is_version_4() ? AF_INET : AF_INET6;
        const int socket = ::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        const int error = socket < 0 ? errno : connect_within(socket, address, deadline);
        if (error == 0) return {socket, std::move(launcher)};
        if (socket >= 0) close(socket);
        reason = describe_errno(error);
    }
    fail(Code::launch_failed, "cannot reach ", launcher, " at ", variable, '=', quote(target), ": ", reason,
         ". If the variable is left from another job, unset it.");
}

std::size_t LauncherSocket::moved(long result, short event) const {
    if (result > 0) return static_cast<std::size_t>(result);
    const int error = errno;
    if (result == 0 || (error != EINTR && error != EAGAIN)) {
        fail(Code::launch_failed, "lost the connection to ", launcher_, result < 0 ? ": " + describe_errno(error) : "",
             ". The job is ending, or an earlier program of this rank has used the connection up.");
    }
    pollfd watched{descriptor_.get(), event, 0};
    poll(&watched, 1, -1);
    return 0;
}

void LauncherSocket::write(std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
        bytes = bytes.subspan(moved(send(descriptor_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), POLLOUT));
    }
}

std::size_t LauncherSocket::read_some(std::span<std::byte> bytes) const {
    std::size_t count = 0;
    while (count == 0) count = moved(recv(descriptor_.get(), bytes.data(), bytes.size(), 0), POLLIN);
    return count;
}

void LauncherSocket::read(std::span<std::byte> bytes) const {
    while (!bytes.empty()) bytes = bytes.subspan(read_some(bytes));
}

bool LauncherSocket::readable_within(std::chrono::milliseconds timeout) const {
    return ready_within(descriptor_.get(), POLLIN, timeout);
}

}  // namespace weft::detail
