#pragma once

#include "base/file_descriptor.hpp"
#include "base/ip_address.hpp"
#include "wire/notes.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace weft::detail {

/// Throws unless a note of this version, and within the limit, follows.
void check_note_header(const wire::NoteHeader& header);

struct Note {
    /// Throws unless it is of that kind, and is one `T`.
    template <wire::Plain T>
    [[nodiscard]] T as(wire::NoteKind expected) const {
        const std::optional<T> value = kind == expected ? wire::take_all<T>(body) : std::nullopt;
        if (!value) refuse();
        return *value;
    }
    [[noreturn]] void refuse() const;

    wire::NoteKind kind;
    std::vector<std::byte> body;
};

/// A TCP connection that carries notes and never blocks. While it lives, an epoll set reports it by `token`.
/// Its calls throw `peer_failed` once it is lost, and other codes if the other end does not speak this protocol.
class Line {
public:
    /// For a socket that was accepted.
    Line(int epoll, std::uint64_t token, FileDescriptor socket);

    /// Begins to connect.
    Line(int epoll, std::uint64_t token, const SocketAddress& server);

    ~Line();
    Line(const Line&) = delete;
    Line& operator=(const Line&) = delete;

    /// Until this holds, nothing else may be called on a line that is connecting.
    [[nodiscard]] bool has_connected();

    /// The next note, if all of it has come. It reads no further.
    std::optional<Note> receive();

    /// Reads nothing.
    void check_open() const;

    /// Notes are so few that they always fit the socket's buffer. A failure shows in `receive`.
    void send(wire::NoteKind kind, Bytes body = {});

    [[nodiscard]] const Route& route() const noexcept { return route_; }
    [[nodiscard]] const SocketAddress& remote() const noexcept { return remote_; }

    /// Gives the socket up, between two notes.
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
