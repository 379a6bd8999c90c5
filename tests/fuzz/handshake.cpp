// The control messages that an unauthenticated client may send. Well-formed endpoint information gets a peer slot.

#include "connection/handshake.hpp"
#include "fuzz/victim.hpp"

namespace fuzz {
namespace {

using namespace weft::detail;
namespace wire = weft::wire;

std::string control_message_of(wire::ControlMessageKind kind, std::string_view body) {
    return struct_as_text(wire::ControlMessageHeader{.kind = kind, .size = static_cast<std::uint32_t>(body.size())}) +
           std::string(body);
}

void admit_and_use(const EndpointMessage& theirs) {
    static_cast<void>(SocketAddress::decode(std::as_bytes(std::span(theirs.address))));
    Victim victim;
    Engine& server = victim.cluster[1];
    const weft::Peer id = PeerTable::dynamic_peer(1);
    const DynamicPeerInfo info{
        id, {1, theirs.head.limits, theirs.head.job}, 2, theirs.head.in_its_job, theirs.head.slot};
    DynamicPeers& peers = server.dynamic_peers();
    PeerState& peer = peers.add(peers.take_slot(1).value(), info, "0", {});
    peer.connection.is_established = true;
    peer.openness = Openness::open;
    for (const std::size_t size : {0UL, 400UL, 3000UL}) {
        const weft::Bytes payload = weft::Bytes(victim.buffers[0]).first(size);
        static_cast<void>(victim.cluster.send(1, id, 0, payload, {}, Origin::handler));
        static_cast<void>(victim.cluster.send_tagged(1, id, 0, payload, {{}, Origin::handler}));
    }
    victim.run(3);
}

void read(const ControlMessage& message) {
    switch (message.kind) {
        case wire::ControlMessageKind::hello: static_cast<void>(message.as<wire::Hello>(message.kind)); break;
        case wire::ControlMessageKind::challenge: static_cast<void>(message.as<wire::Nonce>(message.kind)); break;
        case wire::ControlMessageKind::frame_counts:
            static_cast<void>(message.as<wire::FrameCounts>(message.kind));
            break;
        case wire::ControlMessageKind::refusal: fail(weft::Code::refused, printable(as_text(message.body)));
        case wire::ControlMessageKind::endpoint_info: {
            const EndpointMessage theirs = EndpointMessage::decode(message.body);
            require(theirs.encode() == message.body, "endpoint information is read whole");
            admit_and_use(theirs);
            break;
        }
        default: message.refuse();
    }
}

}  // namespace

std::vector<std::string> seeds() {
    const EndpointMessage endpoint_info{
        {7, weft::Rank(0), {1024, 16, 4, 8, 4096}, 1, 3}, "tcp", SocketAddress{IpAddress::version_4(1), 9}.encode()};
    return {control_message_of(wire::ControlMessageKind::hello, struct_as_text(wire::Hello{})) +
                control_message_of(wire::ControlMessageKind::endpoint_info, as_text(endpoint_info.encode())),
            control_message_of(wire::ControlMessageKind::frame_counts, struct_as_text(wire::FrameCounts{})) +
                control_message_of(wire::ControlMessageKind::refusal, "no")};
}

void run(weft::Bytes input) {
    allow_errors([&] {
        while (const std::optional<wire::ControlMessageHeader> header = wire::take<wire::ControlMessageHeader>(input)) {
            check_control_header(*header);
            const weft::Bytes body = take_bytes(input, header->size);
            read({header->kind, {body.begin(), body.end()}});
        }
    });
}

}  // namespace fuzz
