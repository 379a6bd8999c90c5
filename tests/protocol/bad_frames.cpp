#include "engine/channel/records.hpp"
#include "support/cluster.hpp"
#include "support/pattern.hpp"
#include "support/property.hpp"
#include "wire/frame.hpp"

using namespace weft::detail;
namespace wire = weft::wire;

namespace {

constexpr std::size_t body_at = sizeof(wire::FrameHeader);

bool has_messages(const sim::Packet& packet) {
    return wire::Envelope::unpack(packet.cq_data.value()).lane == wire::Lane::messages;
}

/// Rank 0 sends numbered messages to rank 1, over a network with no quirks.
struct Pair {
    Pair() {
        cluster.on(1, 0, [this](weft::Peer /*source*/, weft::Bytes payload) { handled.push_back(payload.size()); });
        network.intercept([this](sim::Packet& packet) {
            if (packet.from != 0) return;
            last = packet;
            if (tamper && has_messages(packet)) std::exchange(tamper, nullptr)(packet);
        });
    }

    void send(std::size_t size) {
        REQUIRE(cluster.send(0, 1, 0, test::pattern(size, 0)).accepted());
        cluster.run_until([] { return false; }, 10);
    }

    /// A control frame with a good header, and a record of `body`.
    template <class Body>
    void forge_control(wire::Kind kind, const Body& body) {
        sim::Packet packet = last;
        packet.cq_data = wire::Envelope{0, wire::Lane::control}.pack();
        packet.bytes.resize(body_at + 8 + sizeof(body));
        wire::store(&packet.bytes[body_at], wire::RecordHeader{kind, 0, sizeof(body), 1}.pack());
        wire::store(&packet.bytes[body_at + 8], body);
        network.forge(packet);
    }

    sim::Network network{0, sim::Quirks{}};
    test::Cluster cluster{network, 2, {.memory = 96 * 1024}};
    std::vector<std::size_t> handled;
    sim::Packet last;
    std::function<void(sim::Packet&)> tamper;
};

}  // namespace

TEST_CASE("a malformed record is an error that names the peer and the cause, and loses no other message") {
    struct Case {
        wire::RecordHeader header;
        const char* cause;
    };
    const Case bad = GENERATE(
        Case{{wire::am::messages, 0, 4000, 1}, "runs past the end"}, Case{{wire::am::messages, 0, 8, 0}, "is empty"},
        Case{{15, 0, 8, 1}, "kind 15"}, Case{{255, 0, 8, 1}, "kind 255"},
        Case{{wire::am::with_immediate, 0, 4, 1}, "is not a message"},
        Case{{wire::am::large, 0, 8, 1}, "do not add up"}, Case{{wire::am::large_indirect, 0, 8, 1}, "do not add up"},
        Case{{wire::am::large_call, 0, 8, 1}, "do not add up"}, Case{{wire::am::call, 0, 4, 1}, "is not a message"},
        Case{{wire::tag::eager, 0, 8, 1}, "wrong size"}, Case{{wire::tag::fragment, 0, 8, 1}, "wrong size"},
        Case{{wire::rma::attach, 0, 8, 1}, "wrong size"}, Case{{wire::rma::write, 0, 8, 1}, "what it was granted"},
        Case{{wire::rma::batch, 0, 8, 1}, "what it was granted"},
        Case{{wire::rma::detach, 0, 8, 1}, "what it was granted"}, Case{{wire::coll::step, 0, 8, 1}, "is unknown"});
    Pair pair;
    pair.send(1);
    pair.tamper = [&](sim::Packet& packet) { wire::store(&packet.bytes[body_at], bad.header.pack()); };
    pair.send(2);
    pair.send(3);
    CHECK(pair.cluster.quiesce());
    CHECK(pair.handled == std::vector<std::size_t>{1, 3});
    const auto errors = pair.cluster.take_errors(1);
    REQUIRE(errors.size() == 1);
    CHECK_CONTAINS(errors[0], "protocol_error: malformed frame from rank 0: ");
    CHECK_CONTAINS(errors[0], bad.cause);
}

TEST_CASE("a short list of RTS is an error unless its header counts exactly one") {
    const wire::am::LargeHeader header =
        GENERATE(wire::am::LargeHeader{.immediate = {}, .count = 2}, wire::am::LargeHeader{{}, 1, 8, 1});
    constexpr std::uint32_t size = sizeof(header) + wire::am::short_list_size;
    Pair pair;
    pair.tamper = [&](sim::Packet& packet) {
        wire::store(&packet.bytes[body_at], wire::RecordHeader{wire::am::large, 0, size}.pack());
        wire::store(&packet.bytes[body_at + wire::record_header_size], header);
    };
    pair.send(size);
    CHECK(pair.cluster.quiesce());
    CHECK(pair.handled.empty());
    const auto errors = pair.cluster.take_errors(1);
    REQUIRE(errors.size() == 1);
    CHECK_CONTAINS(errors[0], "do not add up");
}

TEST_CASE("control records that answer nothing are errors, and change nothing") {
    Pair pair;
    pair.send(1);
    const wire::channel::Total word;
    pair.forge_control(wire::rendezvous::cts, wire::rendezvous::Cts{5, 0, 0, 1 << 20});
    pair.forge_control(wire::rendezvous::data, std::array<std::uint64_t, 3>{1, 0, 0});
    pair.forge_control(wire::rendezvous::fin, wire::rendezvous::Fin{5});
    pair.forge_control(wire::channel::credit_request, wire::channel::Total{1 << 30});
    pair.forge_control(wire::channel::hello, word);
    pair.forge_control(wire::coll::step, word);
    pair.forge_control(wire::coll::step_rts, wire::coll::StepHeader{});
    pair.forge_control(wire::am::reply, wire::am::ReplyHeader{});
    pair.forge_control(wire::rma::attached, wire::rma::Attached{1, 0, {}});
    pair.forge_control(wire::agree::vote, wire::agree::Header{});
    pair.forge_control(wire::rma::answer, wire::rma::Answer{1});
    pair.forge_control(wire::am::messages, word);
    pair.send(3000);
    CHECK(pair.cluster.quiesce());
    CHECK(pair.handled == std::vector<std::size_t>{1, 3000});
    const auto errors = pair.cluster.take_errors(1);
    CHECK(errors.size() == 12);
    for (const std::string& error : errors) CHECK_CONTAINS(error, "malformed frame from rank 0");
}

TEST_CASE("a request for more tagged credit than one message can cost is an error, and takes none of the budget") {
    Pair pair;
    pair.send(1);
    const std::uint64_t window = pair.cluster.limits.receive.tag_window;
    const std::uint64_t limit = GENERATE_COPY(window + window / 2 + 1, ~std::uint64_t{0});
    pair.forge_control(wire::tag::credit_request, wire::tag::Number{limit});
    pair.send(2);
    CHECK(pair.cluster.take_errors(1).size() == 1);
    const ReceiveCredit& credit = pair.cluster[1].peers().at(0).state<PeerTags>().receive_credit;
    CHECK(credit.limit() == window);
    CHECK(credit.shortfall() == 0);
}

TEST_CASE("a repeated frame is an error, and is not handled twice") {
    Pair pair;
    pair.send(1);
    pair.network.forge(pair.last);
    pair.send(2);
    CHECK(pair.cluster.quiesce());
    CHECK(pair.handled == std::vector<std::size_t>{1, 2});
    CHECK(pair.cluster.take_errors(1).size() == 1);
}

TEST_CASE("frames of strangers are dropped and counted") {
    Pair pair;
    pair.send(1);
    sim::Packet wrong_token = pair.last;
    wrong_token.bytes[3] ^= std::byte{1};
    sim::Packet wrong_source = pair.last;
    wrong_source.cq_data = wire::Envelope{1000, wire::Lane::messages}.pack();
    for (const auto& packet : {wrong_token, wrong_source, sim::Packet{0, 1, test::pattern(5, 0), {}}}) {
        pair.network.forge(packet);
    }
    for (std::size_t count = 0; count < 50; ++count) pair.send(1000);
    CHECK(pair.cluster.quiesce());
    CHECK(pair.handled.size() == 51);
    CHECK(pair.cluster[1].statistics().frames_dropped == 3);
    CHECK(pair.cluster.take_errors(1).empty());
}

TEST_CASE("any damage to the body of a frame costs only that frame") {
    test::check_property([] {
        const auto flips = *rc::gen::container<std::vector<std::uint16_t>>(rc::gen::inRange<std::uint16_t>(0, 64 * 8));
        Pair pair;
        pair.tamper = [&](sim::Packet& packet) {
            for (const std::uint16_t bit : flips) packet.bytes[body_at + bit / 8U] ^= std::byte{1} << bit % 8U;
        };
        pair.send(56);
        pair.send(777);
        RC_ASSERT(pair.cluster.quiesce());
        RC_ASSERT(pair.handled.back() == 777U);
    });
}

TEST_CASE("a send that the transport fails ends what was pending for that peer, and names it") {
    Pair pair;
    pair.send(1);
    const auto source = test::pattern(9000, 0);
    const weft::Bytes payload = source;
    weft::Request request;
    CHECK(pair.cluster.send(0, 1, 0, payload, {.completion = request}, Origin::program).pending());
    pair.cluster[1].shut_down();
    static_cast<void>(pair.cluster.send(0, 1, 0, {}));
    for (int turn = 0; turn < 3; ++turn) pair.cluster[0].progress({});
    CHECK(request.status().code() == weft::Code::peer_failed);
    CHECK_CONTAINS(pair.cluster.send(0, 1, 0, {}).message(), "rank 1 has failed: ");
    CHECK(pair.cluster.take_errors(0).size() == 1);
    CHECK(pair.cluster[0].statistics().backlog_bytes == 0);
}
