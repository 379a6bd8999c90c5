#include "connection/control_socket.hpp"

#include "base/tcp.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

namespace weft::detail {
namespace {

[[noreturn]] void lose(int error) {
    fail(Code::peer_failed, describe_errno(error));
}

FileDescriptor open_stream_socket(const IpAddress& host) {
    const int opened = open_tcp_socket(host);
    if (opened < 0 && errno == EAFNOSUPPORT) lose(errno);  // the connector then tries the next address
    return {opened, "socket"};
}

}  // namespace

void check_control_header(const wire::ControlMessageHeader& header) {
    constexpr wire::ControlMessageHeader ours;
    if (header.magic != ours.magic) fail(Code::protocol_error, "what is at the other end is not weft");
    if (header.version != ours.version) {
        fail(Code::refused, "the other end speaks wire version ", header.version, " and this one ", ours.version,
             ". Use one version of weft.");
    }
    if (header.size > wire::max_control_message)
        fail(Code::protocol_error, "a control message of ", header.size, " bytes is too long");
}

void ControlMessage::refuse() const {
    fail(Code::protocol_error, "a control message of kind ", static_cast<std::uint32_t>(kind), " and ", body.size(),
         " bytes is malformed or out of turn");
}

ControlSocket::ControlSocket(int epoll, std::uint64_t token, FileDescriptor socket)
    : epoll_(epoll), token_(token), socket_(std::move(socket)) {
    if (!learn_ends()) lose(ENOTCONN);
    keep_alive(socket_.get());
    watch(EPOLL_CTL_ADD, EPOLLIN);
}

ControlSocket::ControlSocket(int epoll, std::uint64_t token, const SocketAddress& server)
    : epoll_(epoll), token_(token), socket_(open_stream_socket(server.host)) {
    keep_alive(socket_.get());
    if (const int error = begin_connecting(socket_.get(), server); error != 0) lose(error);
    watch(EPOLL_CTL_ADD, EPOLLOUT);
}

// Closing alone would leave the socket in the epoll set if a forked child shares it.
ControlSocket::~ControlSocket() {
    if (socket_.get() >= 0) release();
}

FileDescriptor ControlSocket::release() noexcept {
    epoll_ctl(epoll_, EPOLL_CTL_DEL, socket_.get(), nullptr);
    return std::move(socket_);
}

void ControlSocket::watch(int operation, std::uint32_t events) const {
    watch_descriptor(epoll_, socket_.get(), events, token_, operation);
}

bool ControlSocket::learn_ends() {
    const std::optional<SocketAddress> local = SocketAddress::of_socket(socket_.get());
    const std::optional<SocketAddress> remote = SocketAddress::of_peer(socket_.get());
    if (!local || !remote) return false;
    if (is_self_connection(*local, *remote)) lose(ECONNREFUSED);
    route_ = {local->host, remote->host};
    remote_ = *remote;
    return true;
}

bool ControlSocket::has_connected() {
    if (const int error = take_socket_error(socket_.get()); error != 0) lose(error);
    if (!learn_ends()) return false;
    watch(EPOLL_CTL_MOD, EPOLLIN);
    return true;
}

bool ControlSocket::fill(std::size_t size) {
    const std::size_t have = input_.size();
    if (have >= size) return true;
    input_.resize(size);
    const ssize_t got = recv(socket_.get(), &input_[have], size - have, 0);
    const int error = errno;
    input_.resize(have + static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
    if (got == 0) fail(Code::peer_failed, "the other end hung up");
    if (got < 0 && error != EAGAIN && error != EINTR) lose(error);
    return input_.size() == size;
}

std::optional<ControlMessage> ControlSocket::receive() {
    if (!fill(sizeof(wire::ControlMessageHeader))) return std::nullopt;
    const auto header = wire::load<wire::ControlMessageHeader>(input_.data());
    check_control_header(header);
    if (!fill(sizeof(header) + header.size)) return std::nullopt;
    ControlMessage message{header.kind, std::exchange(input_, {})};
    message.body.erase(message.body.begin(), message.body.begin() + sizeof(header));
    return message;
}

void ControlSocket::check_open() const {
    pollfd state{socket_.get(), POLLRDHUP, 0};
    if (poll(&state, 1, 0) > 0) fail(Code::peer_failed, "the other end hung up");
}

void ControlSocket::send(wire::ControlMessageKind kind, Bytes body) {
    body = body.first(std::min(body.size(), wire::max_control_message));
    std::array<std::byte, sizeof(wire::ControlMessageHeader) + wire::max_control_message> room{};
    wire::store(room.data(), wire::ControlMessageHeader{.kind = kind, .size = static_cast<std::uint32_t>(body.size())});
    std::copy(body.begin(), body.end(), room.begin() + sizeof(wire::ControlMessageHeader));
    const std::size_t size = sizeof(wire::ControlMessageHeader) + body.size();
    if (::send(socket_.get(), room.data(), size, MSG_NOSIGNAL) != static_cast<ssize_t>(size)) {
        shutdown(socket_.get(), SHUT_RDWR);
    }
}

}  // namespace weft::detail
