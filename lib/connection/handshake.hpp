#pragma once

#include "connection/control_socket.hpp"
#include "connection/stage.hpp"

#include <cstdint>
#include <string>
#include <vector>

namespace weft::detail {

enum class Role : std::uint8_t { client, server };

/// What each end tells the other about its endpoint. On the wire it is the head, the provider's name, the fabric
/// address, and a signature of all three.
struct EndpointMessage {
    struct Head {
        std::uint64_t job = 0;
        Peer in_its_job;
        ReceiveLimits limits;
        PeerIndex slot = 0;  // the slot that the sender has given the receiver
        std::uint32_t provider_size = 0;
    };

    /// `bytes` excludes the signature. Throws if they are malformed.
    static EndpointMessage decode(Bytes bytes);
    [[nodiscard]] std::vector<std::byte> encode() const;

    Head head;
    std::string provider;
    Address address;
};

/// The authenticated exchange of `EndpointMessage`, after a hello and a challenge. Each signature covers both nonces
/// and the signer's role, so it cannot be replayed in another handshake or in the other direction. The client signs
/// first, so that a server gives a stranger no signature from which to guess the key.
class Handshake {
public:
    Handshake(ConnectionContext& context, Role role, const wire::Hello& hello, const wire::Nonce& challenge) noexcept
        : context_(context), role_(role), hello_(hello), challenge_(challenge) {}

    static wire::Nonce make_nonce(ConnectionContext& context);

    void send_endpoint_info(ControlSocket& control, const PeerSlot& slot) const;

    /// Throws, naming the cause, unless the other end has the same key and provider as this one.
    [[nodiscard]] EndpointMessage check(const ControlMessage& message) const;

    /// Creates the dynamic peer in its slot. Throws if the fabric cannot reach it.
    void admit(const EndpointMessage& theirs, const ControlSocket& control, Peer id, PeerSlot& slot) const;

private:
    enum class Purpose : std::uint8_t { endpoint_info, token };

    [[nodiscard]] Role other_role() const noexcept { return role_ == Role::client ? Role::server : Role::client; }
    [[nodiscard]] std::vector<std::byte> text_to_sign(Purpose purpose, Role role, Bytes body = {}) const;
    [[nodiscard]] std::uint64_t secret_of(Role role) const;

    ConnectionContext& context_;
    Role role_;
    wire::Hello hello_;
    wire::Nonce challenge_;
};

}  // namespace weft::detail
