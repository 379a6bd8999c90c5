#pragma once

#include "base/file_descriptor.hpp"
#include "base/ip_address.hpp"
#include "wire/control_messages.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace weft::detail {

/// Throws unless the header has weft's magic, this wire version, and a size within the limit.
void check_control_header(const wire::ControlMessageHeader& header);

struct ControlMessage {
    /// Decodes the body. Throws unless the message is of the expected kind and its body is exactly one `T`.
    template <wire::Plain T>
    [[nodiscard]] T as(wire::ControlMessageKind expected) const {
        const std::optional<T> value = kind == expected ? wire::take_all<T>(body) : std::nullopt;
        if (!value) refuse();
        return *value;
    }
    [[noreturn]] void refuse() const;

    wire::ControlMessageKind kind;
    std::vector<std::byte> body;
};

/// A non-blocking TCP connection that carries control messages. While it lives, an epoll set reports it by `token`. Its
/// calls throw `peer_failed` once the connection is lost, and other codes if the other end breaks the protocol.
class ControlSocket {
public:
    /// Takes over a socket that was accepted.
    ControlSocket(int epoll, std::uint64_t token, FileDescriptor socket);

    /// Starts connecting to `server`.
    ControlSocket(int epoll, std::uint64_t token, const SocketAddress& server);

    ~ControlSocket();
    ControlSocket(const ControlSocket&) = delete;
    ControlSocket& operator=(const ControlSocket&) = delete;

    /// On a socket that is connecting, nothing else may be called until this has returned true.
    [[nodiscard]] bool has_connected();

    /// Returns the next message if all of it has arrived. It never reads past that message, so `release` loses nothing.
    std::optional<ControlMessage> receive();

    /// Throws if the other end has hung up, without consuming any input.
    void check_open() const;

    /// Control messages are so few that they always fit the socket's buffer. A failure shows in the next `receive`.
    void send(wire::ControlMessageKind kind, Bytes body = {});

    [[nodiscard]] const Route& route() const noexcept { return route_; }
    [[nodiscard]] const SocketAddress& remote() const noexcept { return remote_; }

    /// Gives up the socket, for a handoff to another worker. Call it only between two messages.
    FileDescriptor release() noexcept;

private:
    void watch(int operation, std::uint32_t events) const;
    bool learn_ends();
    bool fill(std::size_t size);

    int epoll_;
    std::uint64_t token_;
    FileDescriptor socket_;
    Route route_;
    SocketAddress remote_;
    std::vector<std::byte> input_;
};

}  // namespace weft::detail
