#include "support/cluster.hpp"
#include "support/pattern.hpp"

using namespace weft::detail;
using weft::Rank;

namespace {

weft::Ticket receive(test::Cluster& cluster, std::size_t at, const weft::Match& match, std::span<std::byte> buffer,
                     const weft::Completion& completion) {
    return cluster[at].tag_receives().post(cluster.job(at), match, buffer, {.completion = completion}, Origin::outside);
}

weft::Status send_tagged(test::Cluster& cluster, std::size_t from, std::size_t to, std::uint64_t tag,
                         weft::Bytes payload, Origin origin = Origin::outside,
                         const weft::Completion& completion = {}) {
    return cluster[from].tag_sends().post(cluster.job(from), Rank(to), {tag}, payload, {.completion = completion},
                                          origin);
}

/// Rank 0 has one operation of each kind pending with rank 1, which takes no more turns.
struct Stuck {
    explicit Stuck(bool rma) : network(0, {.rma = rma}) {
        const weft::Descriptor theirs = cluster[1].regions().open(far, weft::Rights::read_write)->descriptor;
        const std::shared_ptr<RegionState> ours = cluster[0].regions().open(near, weft::Rights::read_write);
        weft::Request attached;
        weft::Request attached_back;
        REQUIRE(cluster[0].one_sided().attach(theirs, attached, Origin::outside).pending());
        REQUIRE(cluster[1].one_sided().attach(ours->descriptor, attached_back, Origin::outside).pending());
        REQUIRE(cluster.quiesce());

        Engine& engine = cluster[0];
        const std::array put{weft::PutSegment{0, source}};
        const std::array get{weft::GetSegment{0, into}};
        const std::vector<weft::Buffer> buffers(100, {source});
        const std::array posted{
            engine.one_sided().put(theirs, put, {.remote_completion = ended}, &cluster.job(0), Origin::handler),
            engine.one_sided().atomic(theirs, 0, {}, &previous, ended, Origin::handler),
            engine.calls().post(cluster.job(0), Rank(1), {0, {}, nullptr, 0}, ended, Origin::handler),
            engine.calls().post(cluster.job(0), Rank(1), {0, source, nullptr, 0}, ended, Origin::handler),
            send_tagged(cluster, 0, 1, 0, source, Origin::handler, ended),
            cluster.send(0, 1, 0, {}, {.completion = ended, .buffers = buffers}, Origin::handler),
            engine.collectives().post(0, {Purpose::barrier}, ended, Origin::outside),
            engine.collectives().post(0, {Purpose::barrier}, ended, Origin::outside),
            engine.one_sided().get(theirs, get, {ended}, Origin::handler),
            engine.regions().close(*ours, closed)};
        for (const weft::Status& status : posted) REQUIRE(status.pending());
        receive(cluster, 0, {Rank(1)}, into, ended);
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
    test::Cluster cluster{network, 2, {.memory = 96 * 1024}};
};

}  // namespace

TEST_CASE(
    "every kind of operation ends once, and gives its memory back, when its peer fails or the worker shuts down") {
    Stuck stuck(GENERATE(true, false));
    const bool peer_fails = GENERATE(true, false);
    stuck.cluster[peer_fails ? 1 : 0].shut_down();
    if (peer_fails) {
        stuck.cluster[0].begin_flush();
        for (int turn = 0; turn < 20; ++turn) stuck.cluster[0].progress({});
        CHECK(stuck.cluster[0].statistics().backlog_bytes == 0);
    }
    CHECK(stuck.ended.errors() == Stuck::operations);
    CHECK(stuck.ended.successes() == 0);
    CHECK(stuck.closed.status().done());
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
        receive(cluster, 0, {Rank(1), {2}}, buffer, received);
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
        receive(cluster, 1, {.ignore = ~0ULL}, buffer, request);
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

TEST_CASE("a target that runs no handlers still serves a put behind a message that it holds") {
    sim::Network network(GENERATE(1U, 2U, 3U, 4U));
    test::Cluster cluster(network, 2, {.memory = 200 * 1024});
    cluster.on(1, 0, [](weft::Peer /*source*/, weft::Bytes /*payload*/) {});
    std::vector<std::byte> memory(50'000);
    const weft::Descriptor target = cluster[1].regions().open(memory, weft::Rights::read_write)->descriptor;
    REQUIRE(cluster.send(0, 1, 0, {}).done());

    const std::vector<std::byte> source = test::pattern(memory.size(), 0);
    weft::Request visible;
    const std::array put{weft::PutSegment{0, source}};
    REQUIRE(cluster[0]
                .one_sided()
                .put(target, put, {.remote_completion = visible}, &cluster.job(0), Origin::outside)
                .pending());
    for (int turn = 0; turn < 100'000 && visible.status().pending(); ++turn) {
        cluster[0].progress({});
        cluster[1].progress({.may_call = false});
    }
    CHECK(visible.status().done());
    CHECK(memory == source);
    CHECK(cluster[1].statistics().messages_handled == 0);
}
