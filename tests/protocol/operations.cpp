#include "support/cluster.hpp"
#include "support/pattern.hpp"

#include <ctime>

using namespace weft::detail;
using weft::Rank;

namespace {

weft::Status send_tagged(test::Cluster& cluster, std::size_t from, std::size_t to, std::uint64_t tag,
                         weft::Bytes payload, Origin origin = Origin::program,
                         const weft::Completion& completion = {}) {
    return cluster.send_tagged(from, Rank(to), tag, payload, {completion, origin});
}

/// Rank 0 has one operation of each kind pending with rank 1, which takes no more turns.
struct Stuck {
    explicit Stuck(bool rma) : network(0, {.rma = rma}) {
        const weft::Descriptor theirs =
            cluster[1].modules().rma.regions.open(far, weft::Rights::read_write)->descriptor;
        const std::shared_ptr<RegionState> ours = cluster[0].modules().rma.regions.open(near, weft::Rights::read_write);
        weft::Counter attached;
        for (int use = 0; use < 2; ++use) {
            REQUIRE(cluster[0].modules().rma.atomic(theirs, 0, {}, nullptr, {attached}).pending());
            REQUIRE(cluster[1].modules().rma.atomic(ours->descriptor, 0, {}, nullptr, {attached}).pending());
        }
        REQUIRE(cluster.quiesce());

        Engine& engine = cluster[0];
        const std::array put{weft::PutSegment{0, source}};
        const std::array get{weft::GetSegment{0, into}};
        const std::vector<weft::Buffer> buffers(100, {source});
        const std::array posted{
            engine.modules().rma.put(theirs, put, {.remote_completion = ended}, &cluster.job(0), {{}, Origin::handler}),
            engine.modules().rma.atomic(theirs, 0, {}, &previous, {ended, Origin::handler}),
            cluster.call(0, Rank(1), {0, {}, nullptr, 0}, {ended, Origin::handler}),
            cluster.call(0, Rank(1), {0, source, nullptr, 0}, {ended, Origin::handler}),
            send_tagged(cluster, 0, 1, 0, source, Origin::handler, ended),
            cluster.send(0, 1, 0, {}, {.completion = ended, .buffers = buffers}, Origin::handler),
            engine.modules().coll.post(0, {CollectiveKind::barrier}, {ended, Origin::program}),
            engine.modules().coll.post(0, {CollectiveKind::barrier}, {ended, Origin::program}),
            engine.modules().rma.get(theirs, get, {}, {ended, Origin::handler}),
            engine.modules().rma.regions.close(*ours, closed)};
        for (const weft::Status& status : posted) REQUIRE(status.pending());
        cluster.receive(0, {Rank(1)}, into, ended);
    }

    static constexpr std::uint64_t operations = 10;
    std::vector<std::byte> source = test::pattern(100'000, 0);
    std::vector<std::byte> into = std::vector<std::byte>(100'000);
    std::vector<std::byte> near = std::vector<std::byte>(8);
    std::vector<std::byte> far = std::vector<std::byte>(100'000);
    std::uint64_t previous = 0;
    weft::Counter ended;
    weft::Request closed;
    sim::Network network;
    test::Cluster cluster{network, 2, {.memory = 128 * 1024}};
};

}  // namespace

TEST_CASE(
    "every kind of operation ends once, and gives its memory back, when its peer fails or the worker shuts down") {
    Stuck stuck(GENERATE(true, false));
    const bool peer_fails = GENERATE(true, false);
    stuck.cluster[peer_fails ? 1 : 0].shut_down();
    weft::Request flushed;
    if (peer_fails) {
        REQUIRE(stuck.cluster[0].flush({flushed}).pending());
        for (int turn = 0; turn < 20; ++turn) stuck.cluster[0].progress({});
        CHECK(stuck.cluster[0].statistics().backlog_bytes == 0);
        CHECK(flushed.status().code() == weft::Code::peer_failed);
    }
    CHECK(stuck.ended.errors() == Stuck::operations);
    CHECK(stuck.ended.successes() == 0);
    CHECK(stuck.closed.status().done());
}

TEST_CASE("an RMA that the provider refuses counts as no event, so that a wait for it can sleep") {
    sim::Network network(0, {.retry_percent = 99});
    test::Cluster cluster(network, 2, {});
    const std::vector<std::byte> source = test::pattern(100'000, 0);
    std::vector<std::byte> into(source.size());
    weft::Counter ended;
    cluster.receive(1, {Rank(0)}, into, ended);
    REQUIRE(send_tagged(cluster, 0, 1, 0, source, Origin::program, ended).pending());
    std::size_t refusals = 0;
    std::size_t events = 0;
    REQUIRE(cluster.run_until([&] {
        const weft::Statistics before = cluster[1].statistics();
        const std::size_t pushed = cluster[1].push();
        const weft::Statistics after = cluster[1].statistics();
        if (after.reads == 0 && after.frames_sent == before.frames_sent) {
            refusals += after.retries - before.retries;
            events += pushed;
        }
        return ended.successes() == 2;
    }));
    CHECK(refusals != 0);
    CHECK(events == 0);
    CHECK(into == source);
}

TEST_CASE("among 60 senders, those whose tagged messages fill the budget keep no other from its receive") {
    constexpr std::uint32_t size = 61;
    constexpr std::size_t budget = std::size_t{128} * 1024;
    sim::Network network(GENERATE(1U, 2U));
    test::Cluster cluster(network, size, {.memory = 48 * 1024, .tag_budget = budget});
    const std::vector<std::byte> small = test::pattern(100, 1);
    const std::vector<std::byte> large = test::pattern(900, 2);
    const auto flood = [&] {
        for (std::uint32_t rank = 2; rank < size; ++rank) static_cast<void>(send_tagged(cluster, rank, 0, 1, small));
        return cluster[0].statistics().tagged_budget_full >= size - 2;
    };
    REQUIRE(cluster.run_until(flood));

    std::vector<std::byte> buffer(large.size());
    for (int round = 0; round < 20; ++round) {
        weft::Request received;
        cluster.receive(0, {Rank(1), {2}}, buffer, received);
        REQUIRE(cluster.run_until(
            [&] { return !received.status().pending() || send_tagged(cluster, 1, 0, 2, large).done(); }));
        REQUIRE(cluster.run_until([&] { return flood() && received.status().done(); }));
        CHECK(buffer == large);
        CHECK(cluster[0].statistics().tagged_held_bytes <= budget);
    }
}

TEST_CASE("tagged messages from a handler wait for the receiver's budget, and keep their order") {
    sim::Network network(GENERATE(1U, 2U, 3U));
    test::Cluster cluster(network, 2, {.memory = 48 * 1024, .tag_budget = 64 * 1024});
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
    std::vector<std::byte> buffer(3000);
    const auto size_of = [](std::uint64_t number) { return number % 7 == 0 ? 3000 : number % 50; };
    const auto send_more = [&] {
        while (sent < 2000 &&
               send_tagged(cluster, 0, 1, sent, test::pattern(size_of(sent), sent), Origin::handler).done())
            ++sent;
    };
    for (; received < 2000; ++received) {
        weft::Request request;
        cluster.receive(1, {.ignore = ~0ULL}, buffer, request);
        REQUIRE(cluster.run_until([&] {
            send_more();
            return request.status().done();
        }));
        if (!test::matches(weft::Bytes(buffer).first(size_of(received)), received)) break;
    }
    CHECK(received == 2000);
    CHECK(cluster[0].statistics().tagged_waits != 0);
    CHECK(cluster.quiesce());
}

TEST_CASE("a put that its target reads is remotely complete with the FIN, and needs no more frames") {
    sim::Network network(0, {.rma_outlives_registration = true});
    test::Cluster cluster(network, 2, {});
    std::vector<std::byte> memory(200'000);
    const std::vector<std::byte> source = test::pattern(memory.size(), 0);
    const weft::Descriptor target = cluster[1].modules().rma.regions.open(memory, weft::Rights::read_write)->descriptor;
    OneSided& one_sided = cluster[0].modules().rma;
    weft::Counter attached;
    for (int use = 0; use < 2; ++use) REQUIRE(one_sided.atomic(target, 0, {}, nullptr, {attached}).pending());
    REQUIRE(cluster.quiesce());

    const std::uint64_t before = cluster[0].statistics().frames_sent;
    weft::Request visible;
    const std::array put{weft::PutSegment{0, source}};
    REQUIRE(one_sided.put(target, put, {.remote_completion = visible}, &cluster.job(0), {{}}).pending());
    REQUIRE(cluster.run_until([&] { return visible.status().done(); }));
    CHECK(memory == source);
    CHECK(cluster[1].statistics().reads == 1);
    CHECK(cluster[0].statistics().frames_sent == before + 1);  // the RTS
}

TEST_CASE("a target that runs no handlers still serves a put behind a message that it holds") {
    sim::Network network(GENERATE(1U, 2U, 3U, 4U));
    test::Cluster cluster(network, 2, {.memory = 200 * 1024});
    cluster.on(1, 0, [](weft::Peer /*source*/, weft::Bytes /*payload*/) {});
    std::vector<std::byte> memory(50'000);
    const weft::Descriptor target = cluster[1].modules().rma.regions.open(memory, weft::Rights::read_write)->descriptor;
    REQUIRE(cluster.send(0, 1, 0, {}).done());

    const std::vector<std::byte> source = test::pattern(memory.size(), 0);
    weft::Request visible;
    const std::array put{weft::PutSegment{0, source}};
    REQUIRE(cluster[0]
                .modules()
                .rma.put(target, put, {.remote_completion = visible}, &cluster.job(0), {{}, Origin::program})
                .pending());
    for (int turn = 0; turn < 100'000 && visible.status().pending(); ++turn) {
        cluster[0].progress({});
        cluster[1].progress({.may_call = false});
    }
    CHECK(visible.status().done());
    CHECK(memory == source);
    CHECK(cluster[1].statistics().messages_handled == 0);
}

TEST_CASE("a mebibyte that is copied takes one CTS, which shares a frame with data that goes its way") {
    sim::Network network(0, {.rma = false});
    test::Cluster cluster(network, 2, {});
    const std::vector<std::byte> payload = test::pattern(1 << 20, 3);
    weft::Counter sent;
    int whole = 0;
    for (const std::size_t rank : {0U, 1U}) {
        cluster.on(rank, 0,
                   [&](weft::Peer /*source*/, weft::Bytes bytes) { whole += test::matches(bytes, 3) ? 1 : 0; });
    }
    REQUIRE(cluster.send(0, 1, 0, payload, {.completion = sent}, Origin::program).pending());
    REQUIRE(cluster.send(1, 0, 0, payload, {.completion = sent}, Origin::program).pending());
    for (int turn = 0; turn < 10; ++turn) cluster[1].progress({});  // so that rank 0 finds an RTS and a CTS
    REQUIRE(cluster.run_until([&] { return sent.successes() == 2 && whole == 2; }));
    CHECK(Rendezvous::chunks_ended(cluster[0].peers().at(1)) == 1);
    const std::size_t data_frames = payload.size() / cluster[0].peers().at(1).path.eager_limit() + 1;
    CHECK(cluster[0].statistics().frames_sent == data_frames + 2);  // and an RTS and a FIN
}

TEST_CASE("the RTS of a message that is copied has no room for keys, and so can be injected") {
    sim::Network network(0, {.rma = false});
    test::Cluster cluster(network, 2, {});
    const std::vector<std::byte> payload = test::pattern(100'000, 3);
    std::vector<std::size_t> frames;
    network.intercept([&](sim::Packet& packet) { frames.push_back(packet.bytes.size()); });
    bool is_whole = false;
    cluster.on(1, 0, [&](weft::Peer /*source*/, weft::Bytes bytes) { is_whole = std::ranges::equal(bytes, payload); });
    REQUIRE(cluster.send(0, 1, 0, payload).done());
    REQUIRE(cluster.run_until([&] { return is_whole; }));
    CHECK(frames.at(0) == 64);
}

TEST_CASE("over sockets only a lone transfer that crosses another begins with short chunks") {
    const auto [uses_sockets, is_crossed, messages, mebibytes, reads] =
        GENERATE(table<bool, bool, unsigned, std::size_t, unsigned>({{false, true, 1, 1, 1},
                                                                     {true, false, 1, 1, 1},
                                                                     {true, true, 1, 1, 4},
                                                                     {true, true, 1, 9, 16 + 2},
                                                                     {true, true, 3, 1, 4 + 2}}));
    sim::Network network(0, {.takes_large_frames = uses_sockets});
    test::Cluster cluster(network, 2, {});
    const std::vector<std::byte> payload = test::pattern(mebibytes << 20U, 3);
    std::vector<std::vector<std::byte>> received(messages, std::vector<std::byte>(payload.size()));
    weft::Counter ended;
    weft::Request crossing;
    if (is_crossed) REQUIRE(send_tagged(cluster, 1, 0, 0, payload, Origin::program, crossing).pending());
    for (unsigned tag = 0; tag < messages; ++tag)
        REQUIRE(send_tagged(cluster, 0, 1, tag, payload, Origin::program, ended).pending());
    cluster.run_until([] { return false; }, 10);
    for (unsigned tag = 0; tag < messages; ++tag) cluster.receive(1, {Rank(0), {tag}}, received[tag], ended);
    REQUIRE(cluster.run_until([&, all = 2 * messages] { return ended.successes() == all; }));
    CHECK(cluster[1].statistics().reads == reads);
    for (const std::vector<std::byte>& bytes : received) CHECK(test::matches(bytes, 3));
}

// If each cancel searched a list, the first quarter of them would take seven times the CPU time of the last.
TEST_CASE("cancelling many tagged operations costs the same for each") {
    constexpr std::size_t count = 100'000;
    sim::Network network(0, {.rma = false});
    test::Cluster cluster(network, 2, {.tag_budget = 256 << 20});
    std::vector<std::byte> memory(100'000);
    std::vector<weft::Request> sends(count);
    std::vector<weft::Request> receives(count);
    for (std::size_t index = 0; index < count; ++index) {
        REQUIRE(cluster.run_until([&] { return send_tagged(cluster, 0, 1, 1, memory, {}, sends[index]).pending(); }));
        cluster.receive(1, {Rank(0), {2}}, memory, receives[index]);
    }
    REQUIRE(cluster.run_until([&] { return cluster[1].statistics().tagged_held == count; }));

    std::size_t cancelled = 0;
    std::array<std::clock_t, 4> quarters{};
    for (std::clock_t& quarter : quarters) {
        const std::clock_t start = std::clock();
        for (std::size_t left = count / 4; left != 0; --left, ++cancelled) {
            const std::size_t index = count - 1 - cancelled;
            if (!cluster[0].ops().cancel(sends[index]) || !cluster[1].ops().cancel(receives[index])) FAIL(index);
            cluster.run_until([] { return false; }, 1);
        }
        quarter = std::clock() - start;
    }
    CHECK(quarters.front() < 4 * quarters.back() + CLOCKS_PER_SEC / 4);
    CHECK(cluster.quiesce());
    CHECK(cluster[1].statistics().tagged_held == 0);
}

TEST_CASE("a tagged message of several frames needs no handshake, whenever its receive is posted") {
    const int turns_before_receive = GENERATE(0, 1, 2, 3, 5, 100);
    const std::size_t room = GENERATE(0UL, 20'000UL, 65'536UL);
    sim::Network network(GENERATE(1U, 2U));
    test::Cluster cluster(network, 2, {});
    const std::vector<std::byte> payload = test::pattern(65'536, 7);
    REQUIRE(send_tagged(cluster, 0, 1, 1, payload).done());
    CHECK(cluster[0].statistics().tagged_sent == 1);
    cluster.run_until([] { return false; }, turns_before_receive);

    std::vector<std::byte> buffer(room);
    weft::Request received;
    cluster.receive(1, {Rank(0), {1}}, buffer, received);
    REQUIRE(cluster.run_until([&] { return !received.status().pending(); }));
    CHECK(received.status().code() == (room == payload.size() ? weft::Code::done : weft::Code::truncated));
    CHECK(std::ranges::equal(buffer, std::span(payload).first(room)));
    CHECK(cluster[1].statistics().reads == 0);
    CHECK(cluster[0].peers().at(1).ops_in(Scope::none) == 0);
    CHECK(cluster.take_errors(1).empty());
}

TEST_CASE("a sender that dies between the fragments of a tagged message fails its receive") {
    const bool is_posted_first = GENERATE(true, false);
    sim::Network network(0, sim::Quirks{});
    test::Cluster cluster(network, 2, {});
    int frames = 0;
    network.intercept([&](sim::Packet& packet) {
        if (packet.from == 0 && frames++ != 0) packet.bytes[0] ^= std::byte{1};  // a stranger's token, so it is dropped
    });
    std::vector<std::byte> buffer(60'000);
    weft::Request received;
    if (is_posted_first) cluster.receive(1, {.tag = {1}}, buffer, received);
    REQUIRE(send_tagged(cluster, 0, 1, 1, test::pattern(buffer.size(), 0)).done());
    cluster.run_until([] { return false; }, 20);
    CHECK(cluster[1].statistics().tagged_held == (is_posted_first ? 0U : 1U));

    cluster[1].peers().fail(cluster[1].peers().at(0), "it died");
    cluster[1].progress({});
    CHECK(received.status().code() == (is_posted_first ? weft::Code::peer_failed : weft::Code::done));
    CHECK(cluster[1].statistics().tagged_held == 0);
}
