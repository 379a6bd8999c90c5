#include "connection/line.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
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

FileDescriptor open_stream_socket(bool version_4) {
    const int opened = socket(version_4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (opened < 0 && errno == EAFNOSUPPORT) lose(errno);  // the host's next address may do
    return {opened, "socket"};
}

}  // namespace

void keep_alive(int socket) noexcept {
    const auto set = [socket](int level, int name, int value) {
        setsockopt(socket, level, name, &value, sizeof(value));
    };
    set(IPPROTO_TCP, TCP_NODELAY, 1);
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
    set(IPPROTO_TCP, TCP_KEEPIDLE, 10);
    set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
    set(IPPROTO_TCP, TCP_KEEPCNT, 4);
}

void check_note_header(const wire::NoteHeader& header) {
    constexpr wire::NoteHeader ours;
    if (header.magic != ours.magic) fail(Code::protocol_error, "what is at the other end is not weft");
    if (header.version != ours.version) {
        fail(Code::refused, "the other end speaks wire version ", header.version, " and this one ", ours.version,
             ". Use one version of weft.");
    }
    if (header.size > wire::longest_note) fail(Code::protocol_error, "a note of ", header.size, " bytes is too long");
}

void Note::refuse() const {
    fail(Code::protocol_error, "a note of kind ", static_cast<std::uint32_t>(kind), " and ", body.size(),
         " bytes is malformed or out of turn");
}

Line::Line(int epoll, std::uint64_t token, FileDescriptor socket)
    : epoll_(epoll), token_(token), socket_(std::move(socket)) {
    if (!learn_ends()) lose(ENOTCONN);
    keep_alive(socket_.get());
    watch(EPOLL_CTL_ADD, EPOLLIN);
}

Line::Line(int epoll, std::uint64_t token, const SocketAddress& server)
    : epoll_(epoll), token_(token), socket_(open_stream_socket(server.host.is_version_4())) {
    keep_alive(socket_.get());
    const std::string address = server.encode();
    const auto size = static_cast<socklen_t>(address.size());
    if (connect(socket_.get(), reinterpret_cast<const sockaddr*>(address.data()), size) != 0 && errno != EINPROGRESS) {
        lose(errno);
    }
    watch(EPOLL_CTL_ADD, EPOLLOUT);
}

// Closing is not enough to leave the set, if a forked child has the socket too.
Line::~Line() {
    if (socket_.get() >= 0) release();
}

FileDescriptor Line::release() noexcept {
    epoll_ctl(epoll_, EPOLL_CTL_DEL, socket_.get(), nullptr);
    return std::move(socket_);
}

void Line::watch(int operation, std::uint32_t events) const {
    watch_descriptor(epoll_, socket_.get(), events, token_, operation);
}

bool Line::learn_ends() {
    const std::optional<SocketAddress> local = SocketAddress::of_socket(socket_.get());
    const std::optional<SocketAddress> remote = SocketAddress::of_peer(socket_.get());
    if (!local || !remote) return false;
    // With nobody listening, a socket that happens to get the server's port connects to itself.
    if (local->host == remote->host && local->port == remote->port) lose(ECONNREFUSED);
    route_ = {local->host, remote->host};
    remote_ = *remote;
    return true;
}

bool Line::has_connected() {
    int error = 0;
    socklen_t size = sizeof(error);
    getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    if (error != 0) lose(error);
    if (!learn_ends()) return false;
    watch(EPOLL_CTL_MOD, EPOLLIN);
    return true;
}

bool Line::fill(std::size_t size) {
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

std::optional<Note> Line::receive() {
    if (!fill(sizeof(wire::NoteHeader))) return std::nullopt;
    const auto header = wire::load<wire::NoteHeader>(input_.data());
    check_note_header(header);
    if (!fill(sizeof(header) + header.size)) return std::nullopt;
    Note note{header.kind, std::exchange(input_, {})};
    note.body.erase(note.body.begin(), note.body.begin() + sizeof(header));
    return note;
}

void Line::check_open() const {
    pollfd state{socket_.get(), POLLRDHUP, 0};
    if (poll(&state, 1, 0) > 0) fail(Code::peer_failed, "the other end hung up");
}

void Line::send(wire::NoteKind kind, Bytes body) {
    body = body.first(std::min(body.size(), wire::longest_note));
    std::array<std::byte, sizeof(wire::NoteHeader) + wire::longest_note> room{};
    wire::store(room.data(), wire::NoteHeader{.kind = kind, .size = static_cast<std::uint32_t>(body.size())});
    std::copy(body.begin(), body.end(), room.begin() + sizeof(wire::NoteHeader));
    const std::size_t size = sizeof(wire::NoteHeader) + body.size();
    if (::send(socket_.get(), room.data(), size, MSG_NOSIGNAL) != static_cast<ssize_t>(size)) {
        shutdown(socket_.get(), SHUT_RDWR);
    }
}

}  // namespace weft::detail
