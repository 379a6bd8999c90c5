#include "support/parties.hpp"
#include "support/pattern.hpp"

#include <algorithm>
#include <map>
#include <vector>

namespace test::connections {

namespace {

using namespace std::chrono_literals;
using weft::Peer;

constexpr weft::Message<weft::Bytes> data{1};
constexpr weft::Message<std::uint64_t> number{2};
constexpr weft::Message<void> notice{3};
constexpr weft::Call<std::uint64_t, std::uint64_t> twice{4};
constexpr weft::Call<weft::Descriptor, weft::Descriptor> trade{5};

/// Serves until that many clients have left in order.
void serve(Member& server, std::size_t clients) {
    std::atomic<std::size_t> left = 0;
    server.worker.on_leave([&](Peer /*peer*/, const weft::Status& status) {
        status.throw_if_failed();
        ++left;
    });
    server.start();
    server.until([&] { return left == clients; });
    server.runtime.close();
}

}  // namespace

TEST_CASE("messages of every size class cross a connection in order, both ways, between its join and its leave") {
    const weft::Settings settings = GENERATE(weft::Settings{}, test::minimal_settings());
    const std::vector<std::size_t> sizes{0, 8, 300, 900, 5000, 16000, 17000, 8, 300'000, 1, 64};
    constexpr std::uint32_t clients = 3;
    const auto server = [&](Member& member) {
        std::map<Peer, std::size_t> seen;
        std::atomic<std::uint32_t> left = 0;
        member.worker.on_join([&](const weft::Join& join) {
            const auto [peer, address] = join;
            EXPECT(peer.is_connection() && address.starts_with("127.0.0.1:") && !member.worker.index_of(peer));
            EXPECT(seen.emplace(peer, 0).second);
        });
        member.worker.on(data, [&](Peer source, weft::Bytes payload) {
            const std::size_t index = seen.at(source)++;
            EXPECT(payload.size() == sizes[index] && test::matches(payload, index));
            member.worker.send(source, number, index);
        });
        member.worker.on_leave([&](Peer peer, const weft::Status& status) {
            EXPECT(status.done() && seen.at(peer) == sizes.size());
            ++left;
        });
        member.start();
        member.until([&] { return left == clients; });
        member.runtime.close();
    };
    test::run_parties(
        {clients, settings}, server, [&](Member& member, const std::string& address, std::uint32_t /*n*/) {
            std::atomic<std::uint64_t> replies = 0;
            Peer joined;
            member.worker.on_join([&](Peer peer) { joined = peer; });
            member.worker.on(number,
                             [&](Peer source, std::uint64_t index) { EXPECT(source == joined && index == replies++); });
            member.start();
            const Peer peer = member.worker.connect(address);
            EXPECT(peer == joined);
            for (std::size_t index = 0; index < sizes.size(); ++index)
                member.worker.send(peer, data, test::pattern(sizes[index], index));
            member.runtime.close();
            EXPECT_EQ(replies.load(), sizes.size());
        });
}

TEST_CASE("calls and tagged messages cross a connection") {
    const auto server = [](Member& member) {
        member.worker.on(twice, [](Peer /*source*/, std::uint64_t value) { return 2 * value; });
        Peer joined;
        member.worker.on_join([&](Peer peer) { joined = peer; });
        member.start();
        std::vector<std::byte> room(200'000);
        for (const std::uint64_t tag : {1U, 2U, 3U}) {
            const weft::Envelope envelope = member.worker.receive({.tag = {tag}}, room);
            EXPECT(envelope.source == joined);
            member.worker.send(envelope.source, {tag + 10}, weft::Bytes(room).first(envelope.size));
        }
        member.runtime.close();
    };
    test::run_parties({}, server, [](Member& member, const std::string& address, std::uint32_t /*number*/) {
        member.start();
        const Peer peer = member.worker.connect(address);
        std::uint64_t tag = 0;
        for (const std::size_t size : {8U, 30'000U, 200'000U}) {
            if (++tag == 2) EXPECT_EQ(member.worker.call(peer, twice, 21), 42);
            member.worker.send(peer, {tag}, test::pattern(size, tag));
            std::vector<std::byte> back(size);
            EXPECT(member.worker.receive({.source = peer, .tag = {tag + 10}}, back).source == peer);
            EXPECT(test::matches(back, tag));
        }
        member.runtime.close();
    });
}

// Both owners are rank 0 of their jobs, so only the job in a descriptor tells them apart.
TEST_CASE("put, get and atomics reach a region across a connection, by a descriptor that was sent as bytes") {
    constexpr std::size_t size = 100'000;
    const auto server = [](Member& member) {
        std::vector<std::byte> memory(size + 8);
        const weft::Region region = member.worker.register_memory(memory);
        const std::vector<std::byte> gift = test::pattern(size, 7);
        weft::Descriptor theirs;
        member.worker.on(trade, [&](Peer /*source*/, const weft::Descriptor& descriptor) {
            theirs = descriptor;
            return region.descriptor();
        });
        weft::Counter given;
        member.worker.on(notice, [&](Peer /*source*/) {
            EXPECT(test::matches(weft::Bytes(memory).first(size), 1));
            member.worker.put(theirs, 0, gift, {.completion = given, .notify = {{notice}}});
        });
        serve(member, 1);
    };
    test::run_parties({}, server, [](Member& member, const std::string& address, std::uint32_t /*number*/) {
        std::vector<std::byte> memory(size);
        const weft::Region region = member.worker.register_memory(memory);
        std::atomic<bool> noticed = false;
        member.worker.on(notice, [&](Peer /*source*/) { noticed = true; });
        member.start();
        const Peer peer = member.worker.connect(address);
        const weft::Descriptor target = member.worker.call(peer, trade, region.descriptor());
        member.worker.put(target, 0, test::pattern(size, 1), {.notify = {{notice}}});
        member.until([&] { return noticed.load(); });
        EXPECT(test::matches(memory, 7));

        std::vector<std::byte> back(size);
        member.worker.get(target, 0, back);
        EXPECT(test::matches(back, 1));
        const weft::Atomic<std::uint64_t> add{weft::AtomicOp::add, 1};
        for (int count = 0; count < 1000; ++count) member.worker.atomic(target, size, add);
        EXPECT_EQ(member.worker.fetch_atomic(target, size, add), 1000);

        member.worker.disconnect(peer);
        EXPECT(member.worker.try_put(target, 0, {}).failed());
        member.runtime.close();
    });
}

TEST_CASE("more clients than have a full window of credit flood a server, and nothing is lost") {
    static constexpr std::uint32_t connections = 40;
    constexpr std::uint64_t each = 60;
    const auto server = [](Member& member) {
        std::map<Peer, std::uint64_t> seen;
        member.worker.on(data,
                         [&](Peer source, weft::Bytes payload) { EXPECT(test::matches(payload, seen[source]++)); });
        serve(member, connections);
        EXPECT_EQ(seen.size(), connections);
        EXPECT(std::all_of(seen.begin(), seen.end(), [](const auto& entry) { return entry.second == each; }));
    };
    test::run_parties({.clients = 2}, server,
                      [&](Member& member, const std::string& address, std::uint32_t /*number*/) {
                          member.start();
                          weft::Counter joined;
                          std::vector<Peer> peers;
                          while (peers.size() < connections / 2)
                              peers.push_back(member.worker.connect(address, {.completion = joined}));
                          member.until([&] { return joined.successes() == peers.size(); });
                          for (std::uint64_t index = 0; index < each; ++index) {
                              for (const Peer peer : peers)
                                  member.worker.send(peer, data, test::pattern(index * 270, index));
                          }
                          member.runtime.close();
                      });
}

TEST_CASE("a client names the server's worker, or the workers take turns") {
    constexpr weft::Call<void, std::uint16_t> which{6};
    const auto server = [&](Member& member) {
        std::vector<weft::Worker*> workers;
        std::atomic<int> left = 0;
        for (std::uint16_t index = 0; index < 2; ++index) {
            weft::Worker& worker = *workers.emplace_back(&member.runtime.worker(index));
            worker.on(which, [index](Peer /*source*/) { return index; });
            worker.on_leave([&](Peer /*peer*/, const weft::Status& /*status*/) { ++left; });
        }
        EXPECT(weft::wait_until(workers, [&] { return left == 6; }, test::patience));
        member.runtime.close();
    };
    const auto client = [&](Member& member, const std::string& address, std::uint32_t /*number*/) {
        weft::Worker& worker = member.worker;
        EXPECT_EQ(worker.call(worker.connect(address), which), 0);
        EXPECT_EQ(worker.call(worker.connect(address, {.worker = 1}), which), 1);
        for (int turn = 0; turn < 4; ++turn) {
            EXPECT_EQ(worker.call(worker.connect(address, {.worker = std::nullopt}), which), turn % 2);
        }
        EXPECT_ERROR(worker.connect(address, {.worker = 2}),
                     "worker 2 was asked for, and the server has workers 0 to 1");
        member.runtime.close();
    };
    test::run_parties({.adjust_server = [](weft::Options& options) { options.workers = 2; }}, server, client);
}

TEST_CASE("a connection is in no group, and quiescence does not wait for a client that has stopped") {
    const auto server = [](Member& member) {
        std::optional<Peer> client;
        member.worker.on_join([&](Peer peer) { client = peer; });
        member.worker.wait_until([&] { return client.has_value(); });
        member.meet_while_progressing(true);
        EXPECT_ERROR(member.worker.split(0)->send(client.value(), notice), "is not a member of this group");
        EXPECT_ERROR(member.worker.disconnect(weft::Rank(0)), "rank 0 is of this job");

        const std::vector<std::byte> large = test::pattern(1'000'000, 0);
        weft::Request sent;
        member.worker.send(client.value(), data, large, {.completion = sent});
        member.worker.quiesce();
        member.worker.barrier();
        EXPECT(sent.status().pending());
        member.meet();
        EXPECT(member.worker.wait(sent, test::patience).done());
        member.runtime.close();
    };
    test::run_parties({}, server, [](Member& member, const std::string& address, std::uint32_t /*number*/) {
        bool came = false;
        member.worker.on(data, [&](Peer /*source*/, weft::Bytes payload) { came = test::matches(payload, 0); });
        member.worker.connect(address);
        member.go_silent();
        member.meet();
        member.meet();
        member.until([&] { return came; });
        member.runtime.close();
    });
}

TEST_CASE("a client that does not read its replies, or what is pushed to it, holds up no other") {
    static constexpr std::uint64_t requests = 2000;
    // shm 1.17 ends its sends of over 4 KiB in order, whichever peers they are for.
    const weft::Settings settings{.frame_limit = 4096};
    const auto server = [](Member& member) {
        weft::Worker& worker = member.worker;
        const std::vector<std::byte> reply = test::pattern(4000, 0);
        std::vector<Peer> clients;
        worker.on_join([&](Peer peer) { clients.push_back(peer); });
        worker.on(data, [&](Peer source, weft::Bytes /*request*/) { worker.send(source, data, reply); });
        worker.on(notice, [&](Peer /*source*/) {
            while (worker.try_send(clients[0], data, reply).accepted()) {
            }
        });
        std::atomic<int> left = 0;
        worker.on_leave([&](Peer /*peer*/, const weft::Status& status) { left += status.done() ? 1 : 0; });
        member.start();
        for (int step = 0; step < 2; ++step) member.meet_while_progressing(true);
        member.until([&] { return left == 2; });
        member.runtime.close();
    };
    test::run_parties({2, settings}, server, [](Member& member, const std::string& address, std::uint32_t which) {
        std::uint64_t replies = 0;
        member.worker.on(data,
                         [&](Peer /*source*/, weft::Bytes reply) { replies += test::matches(reply, 0) ? 1U : 0U; });
        if (which == 1) member.meet();
        const Peer peer = member.worker.connect(address);
        member.go_silent();
        if (which == 1) member.worker.send(peer, notice);
        // Sizes that differ, or they would be handled as one run.
        for (std::uint64_t index = 0; index < requests; ++index)
            member.worker.send(peer, data, test::pattern(index % 2, 0));
        member.worker.push();
        if (which == 0) member.meet();
        if (which == 1) member.until([&] { return replies == requests; });
        member.meet();
        member.runtime.close();
        EXPECT(replies >= requests);
    });
}

TEST_CASE("a server holds back a client's requests while its large replies pile up") {
    static constexpr std::uint64_t requests = 60;
    const auto server = [](Member& member) {
        const std::vector<std::byte> reply = test::pattern(100'000, 0);
        member.worker.on(data, [&](Peer source, weft::Bytes /*request*/) { member.worker.send(source, data, reply); });
        serve(member, 1);
    };
    test::run_parties({}, server, [](Member& member, const std::string& address, std::uint32_t /*number*/) {
        std::uint64_t replies = 0;
        member.worker.on(data,
                         [&](Peer /*source*/, weft::Bytes reply) { replies += test::matches(reply, 0) ? 1U : 0U; });
        const Peer peer = member.worker.connect(address);
        for (std::uint64_t index = 0; index < requests; ++index)
            member.worker.send(peer, data, test::pattern(index % 2, 0));
        member.runtime.close();
        EXPECT_EQ(replies, requests);
    });
}

}  // namespace test::connections
