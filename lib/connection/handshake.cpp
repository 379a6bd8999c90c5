#include "connection/handshake.hpp"

#include <initializer_list>

namespace weft::detail {
namespace {

std::vector<std::byte> joined(std::initializer_list<Bytes> pieces) {
    std::vector<std::byte> bytes;
    for (const Bytes piece : pieces) bytes.insert(bytes.end(), piece.begin(), piece.end());
    return bytes;
}

}  // namespace

EndpointMessage EndpointMessage::decode(Bytes bytes) {
    const std::optional<Head> head = wire::take<Head>(bytes);
    if (!head || !head->limits.are_usable() || head->slot >= wire::Envelope::max_sources ||
        head->provider_size >= bytes.size() || bytes.size() - head->provider_size > longest_address) {
        fail(Code::protocol_error, "the endpoint information in the handshake is malformed");
    }
    return {*head, std::string(as_text(bytes.first(head->provider_size))),
            std::string(as_text(bytes.subspan(head->provider_size)))};
}

std::vector<std::byte> EndpointMessage::encode() const {
    return joined({wire::bytes_of(head), std::as_bytes(std::span(provider)), std::as_bytes(std::span(address))});
}

wire::Nonce Handshake::make_nonce(ConnectionContext& context) {
    wire::Nonce nonce{};
    for (std::uint64_t& word : nonce) word = context.secrets.next();
    return nonce;
}

std::vector<std::byte> Handshake::text_to_sign(Purpose purpose, Role role, Bytes body) const {
    return joined(
        {wire::bytes_of(purpose), wire::bytes_of(role), wire::bytes_of(hello_), wire::bytes_of(challenge_), body});
}

// The secret from which one end's frame tokens are derived.
std::uint64_t Handshake::secret_of(Role role) const {
    const Digest signature = context_.shared.key().sign(text_to_sign(Purpose::token, role));
    return wire::load<std::uint64_t>(signature.data()) ^ (role == Role::client ? hello_.nonce : challenge_)[0];
}

void Handshake::send_endpoint_info(ControlSocket& control, const PeerSlot& slot) const {
    const auto [job, in_its_job] = context_.engine.peers().global_id();
    const std::string& provider = context_.transport.info().provider;
    const EndpointMessage::Head head{job, in_its_job, context_.engine.dynamic_peers().limits_of(slot.index), slot.index,
                                     static_cast<std::uint32_t>(provider.size())};
    const std::vector<std::byte> body = EndpointMessage{head, provider, context_.transport.address()}.encode();
    const Digest signature = context_.shared.key().sign(text_to_sign(Purpose::endpoint_info, role_, body));
    control.send(wire::ControlMessageKind::endpoint_info, joined({body, signature}));
}

EndpointMessage Handshake::check(const ControlMessage& message) const {
    if (message.kind != wire::ControlMessageKind::endpoint_info || message.body.size() < sizeof(Digest))
        message.refuse();
    const Bytes body = Bytes(message.body).first(message.body.size() - sizeof(Digest));
    const auto signature = wire::load<Digest>(&message.body[body.size()]);
    if (!context_.shared.key().has_signed(text_to_sign(Purpose::endpoint_info, other_role(), body), signature)) {
        fail(Code::refused, Key::wrong, "the client and the server have different keys");
    }

    EndpointMessage theirs = EndpointMessage::decode(body);
    const std::string& provider = context_.transport.info().provider;
    if (theirs.provider != provider) {
        const bool serves = role_ == Role::server;
        fail(Code::refused, "the server uses the provider ", quote(serves ? provider : theirs.provider),
             " and the client ", quote(serves ? theirs.provider : provider),
             ". Give both the same WEFT_BACKEND, FI_PROVIDER and libfabric.");
    }
    if (theirs.head.job == context_.engine.peers().global_id().first) {
        fail(Code::refused, "the client and the server are of one job, and can send to each other's rank");
    }
    return theirs;
}

void Handshake::admit(const EndpointMessage& theirs, const ControlSocket& control, Peer id, PeerSlot& slot) const {
    const DynamicPeerInfo info{.id = id,
                               .theirs = {secret_of(other_role()), theirs.head.limits, theirs.head.job},
                               .our_secret = secret_of(role_),
                               .in_its_job = theirs.head.in_its_job,
                               .our_slot = theirs.head.slot,
                               .is_initiator = role_ == Role::client};
    slot.peer = &context_.engine.dynamic_peers().add(slot.index, info, theirs.address, control.route());
}

}  // namespace weft::detail
