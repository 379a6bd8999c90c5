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

Introduction Introduction::decode(Bytes bytes) {
    const std::optional<Head> head = wire::take<Head>(bytes);
    if (!head || !head->terms.are_usable() || head->seat >= wire::Envelope::max_sources ||
        head->provider_size >= bytes.size() || bytes.size() - head->provider_size > longest_address) {
        fail(Code::protocol_error, "an introduction is malformed");
    }
    return {*head, std::string(as_text(bytes.first(head->provider_size))),
            std::string(as_text(bytes.subspan(head->provider_size)))};
}

std::vector<std::byte> Introduction::encode() const {
    return joined({wire::bytes_of(head), std::as_bytes(std::span(provider)), std::as_bytes(std::span(address))});
}

wire::Nonce Handshake::make_nonce(Desk& desk) {
    wire::Nonce nonce{};
    for (std::uint64_t& word : nonce) word = desk.secrets.next();
    return nonce;
}

std::vector<std::byte> Handshake::text_to_sign(Purpose purpose, Role role, Bytes body) const {
    return joined(
        {wire::bytes_of(purpose), wire::bytes_of(role), wire::bytes_of(hello_), wire::bytes_of(challenge_), body});
}

// The tokens of frames are made from these.
std::uint64_t Handshake::secret_of(Role role) const {
    const Digest signature = desk_.reception.key.sign(text_to_sign(Purpose::token, role));
    return wire::load<std::uint64_t>(signature.data()) ^ (role == Role::client ? hello_.nonce : challenge_)[0];
}

void Handshake::introduce(Line& line, const Seat& seat) const {
    const auto [job, at_home] = desk_.engine.peers().home();
    const std::string& provider = desk_.transport.info().provider;
    const Introduction::Head head{job, at_home, desk_.engine.outsiders().terms_of(seat.index), seat.index,
                                  static_cast<std::uint32_t>(provider.size())};
    const std::vector<std::byte> body = Introduction{head, provider, desk_.transport.address()}.encode();
    const Digest signature = desk_.reception.key.sign(text_to_sign(Purpose::introduction, role_, body));
    line.send(wire::NoteKind::introduction, joined({body, signature}));
}

Introduction Handshake::check(const Note& note) const {
    if (note.kind != wire::NoteKind::introduction || note.body.size() < sizeof(Digest)) note.refuse();
    const Bytes body = Bytes(note.body).first(note.body.size() - sizeof(Digest));
    const auto signature = wire::load<Digest>(&note.body[body.size()]);
    if (!desk_.reception.key.has_signed(text_to_sign(Purpose::introduction, other_role(), body), signature)) {
        fail(Code::refused, "wrong key: the client and the server have different values of WEFT_KEY");
    }

    Introduction theirs = Introduction::decode(body);
    const std::string& provider = desk_.transport.info().provider;
    if (theirs.provider != provider) {
        const bool serves = role_ == Role::server;
        fail(Code::refused, "the server uses the provider ", quote(serves ? provider : theirs.provider),
             " and the client ", quote(serves ? theirs.provider : provider),
             ". Give both the same WEFT_BACKEND, FI_PROVIDER and libfabric.");
    }
    if (theirs.head.job == desk_.engine.peers().home().first) {
        fail(Code::refused, "the client and the server are of one job, and can send to each other's rank");
    }
    return theirs;
}

void Handshake::admit(const Introduction& theirs, const Line& line, Peer id, Seat& seat) const {
    const Acquaintance acquaintance{.id = id,
                                    .theirs = {secret_of(other_role()), theirs.head.terms, theirs.head.job},
                                    .our_secret = secret_of(role_),
                                    .at_home = theirs.head.at_home,
                                    .our_seat = theirs.head.seat,
                                    .greets = role_ == Role::client};
    seat.peer = &desk_.engine.outsiders().admit(seat.index, acquaintance, theirs.address, line.route());
}

}  // namespace weft::detail
