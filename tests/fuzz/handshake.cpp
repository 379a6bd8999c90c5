// The notes that a stranger may send to a server. An introduction that is well formed gets a seat on its own terms.

#include "connection/handshake.hpp"
#include "fuzz/victim.hpp"

namespace fuzz {
namespace {

using namespace weft::detail;
namespace wire = weft::wire;

std::string note_of(wire::NoteKind kind, std::string_view body) {
    return struct_as_text(wire::NoteHeader{.kind = kind, .size = static_cast<std::uint32_t>(body.size())}) +
           std::string(body);
}

void seat_and_use(const Introduction& theirs) {
    static_cast<void>(SocketAddress::decode(std::as_bytes(std::span(theirs.address))));
    Victim victim;
    Engine& server = victim.cluster[1];
    const weft::Peer id = PeerTable::connection(1);
    const Acquaintance acquaintance{
        id, {1, theirs.head.terms, theirs.head.job}, 2, theirs.head.at_home, theirs.head.seat};
    server.outsiders().on_greeting(
        server.outsiders().admit(server.outsiders().take_seat(1).value(), acquaintance, "0", {}));
    for (const std::size_t size : {0UL, 400UL, 3000UL}) {
        const weft::Bytes payload = weft::Bytes(victim.buffers[0]).first(size);
        static_cast<void>(server.send(victim.cluster.job(1), id, 0, {&payload, 1}, {}, Origin::handler));
        static_cast<void>(server.send(victim.cluster.job(1), id, weft::Tag{}, payload, {}, Origin::handler));
    }
    victim.run(3);
}

void read(const Note& note) {
    switch (note.kind) {
        case wire::NoteKind::hello: static_cast<void>(note.as<wire::Hello>(note.kind)); break;
        case wire::NoteKind::challenge: static_cast<void>(note.as<wire::Nonce>(note.kind)); break;
        case wire::NoteKind::tally: static_cast<void>(note.as<wire::Tally>(note.kind)); break;
        case wire::NoteKind::refusal: fail(weft::Code::refused, printable(as_text(note.body)));
        case wire::NoteKind::introduction: {
            const Introduction theirs = Introduction::decode(note.body);
            require(theirs.encode() == note.body, "an introduction is read whole");
            seat_and_use(theirs);
            break;
        }
        default: note.refuse();
    }
}

}  // namespace

std::vector<std::string> seeds() {
    const Introduction introduction{
        {7, weft::Rank(0), {1024, 16, 4, 8, 4096}, 1, 3}, "tcp", SocketAddress{IpAddress::version_4(1), 9}.encode()};
    return {note_of(wire::NoteKind::hello, struct_as_text(wire::Hello{})) +
                note_of(wire::NoteKind::introduction, as_text(introduction.encode())),
            note_of(wire::NoteKind::tally, struct_as_text(wire::Tally{})) + note_of(wire::NoteKind::refusal, "no")};
}

void run(weft::Bytes input) {
    allow_errors([&] {
        while (const std::optional<wire::NoteHeader> header = wire::take<wire::NoteHeader>(input)) {
            check_note_header(*header);
            const weft::Bytes body = take_bytes(input, header->size);
            read({header->kind, {body.begin(), body.end()}});
        }
    });
}

}  // namespace fuzz
