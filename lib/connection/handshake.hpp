#pragma once

#include "connection/contact.hpp"
#include "connection/line.hpp"

#include <cstdint>
#include <string>
#include <vector>

namespace weft::detail {

enum class Role : std::uint8_t { client, server };

/// The body of an introduction is this head, the provider's name, the fabric address, and a signature of all that.
struct Introduction {
    struct Head {
        std::uint64_t job = 0;
        Peer at_home;
        Terms terms;
        PeerIndex seat = 0;  // the receiver's, at the sender
        std::uint32_t provider_size = 0;
    };

    /// Without the signature. Throws if the bytes are not one.
    static Introduction decode(Bytes bytes);
    [[nodiscard]] std::vector<std::byte> encode() const;

    Head head;
    std::string provider;
    Address address;
};

/// The exchange of introductions, after a hello and a challenge. Each signature covers both nonces and its role, so it
/// is of no use in another handshake or the other direction. The client goes first: a stranger gets nothing from a
/// server to guess the key by.
class Handshake {
public:
    Handshake(Desk& desk, Role role, const wire::Hello& hello, const wire::Nonce& challenge) noexcept
        : desk_(desk), role_(role), hello_(hello), challenge_(challenge) {}

    static wire::Nonce make_nonce(Desk& desk);

    void introduce(Line& line, const Seat& seat) const;

    /// Throws, naming the cause, unless the other end has the key and the provider.
    [[nodiscard]] Introduction check(const Note& note) const;

    /// Gives the seat its peer. Throws if the fabric cannot reach that.
    void admit(const Introduction& theirs, const Line& line, Peer id, Seat& seat) const;

private:
    enum class Purpose : std::uint8_t { introduction, token };

    [[nodiscard]] Role other_role() const noexcept { return role_ == Role::client ? Role::server : Role::client; }
    [[nodiscard]] std::vector<std::byte> text_to_sign(Purpose purpose, Role role, Bytes body = {}) const;
    [[nodiscard]] std::uint64_t secret_of(Role role) const;

    Desk& desk_;
    Role role_;
    wire::Hello hello_;
    wire::Nonce challenge_;
};

}  // namespace weft::detail
