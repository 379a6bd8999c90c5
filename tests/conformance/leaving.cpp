#include "support/parties.hpp"
#include "support/pattern.hpp"

#include <optional>
#include <set>
#include <vector>

namespace test::leaving {

namespace {

using namespace std::chrono_literals;
using weft::Peer;

constexpr weft::Message<std::uint64_t> count_down{1};
constexpr weft::Message<void> ping{2};
constexpr weft::Call<void, std::uint64_t> ask{3};

Peer first_client(Member& server) {
    std::optional<Peer> client;
    server.worker.on_join([&](Peer peer) { client = peer; });
    EXPECT(server.worker.wait_until([&] { return client.has_value(); }, test::patience));
    server.worker.on_join({});
    return client.value();
}

/// shm 1.17 crashes on a frame whose other end was in this process and has closed.
void drain(Member& member) {
    member.go_silent();
    for (int round = 0; round < 2; ++round) {
        while (member.worker.progress() != 0) {
        }
        member.meet();
    }
}

}  // namespace

TEST_CASE("disconnecting waits for all that either end's handlers cause, and then the peer is refused by name") {
    std::atomic<int> handled = 0;
    const auto bounce = [&](Member& member) {
        member.worker.on(count_down, [&](Peer source, std::uint64_t left) {
            ++handled;
            if (left != 0) member.worker.send(source, count_down, left - 1);
        });
    };
    const auto server = [&](Member& member) {
        bounce(member);
        std::atomic<bool> left = false;
        member.worker.on_leave([&](Peer peer, const weft::Status& status) {
            EXPECT(status.done() && member.worker.try_send(peer, ping).code() == weft::Code::peer_failed);
            left = true;
        });
        member.start();
        member.until([&] { return left.load(); });
        EXPECT(member.worker.flush());
        member.runtime.close();
    };
    test::run_parties({}, server, [&](Member& member, const std::string& address, std::uint32_t /*number*/) {
        bounce(member);
        std::atomic<bool> left = false;
        member.worker.on_leave([&](Peer /*peer*/, const weft::Status& status) { left = status.done(); });
        member.start();
        const Peer peer = member.worker.connect(address);
        weft::Request receive;
        member.worker.post_receive({.source = peer}, {}, {.completion = receive});
        for (int chain = 0; chain < 5; ++chain) member.worker.send(peer, count_down, 19);
        member.worker.disconnect(peer);
        EXPECT(left && handled == 100 && receive.status().code() == weft::Code::peer_failed);
        EXPECT_ERROR(member.worker.send(peer, count_down, 0), "peer_failed: connection 1 has left");
        member.worker.disconnect(peer);
        member.runtime.close();
    });
}

TEST_CASE("a client that comes again is another peer each time, and what it left behind can still be received") {
    constexpr std::uint64_t visits = 12;
    const auto server = [](Member& member) {
        std::set<Peer> gone;
        member.worker.on_leave(
            [&](Peer peer, const weft::Status& status) { EXPECT(status.done() && gone.insert(peer).second); });
        member.worker.on(ask, [&](Peer /*source*/) { return std::uint64_t{gone.size()}; });
        member.start();
        member.until([&] { return gone.size() == visits; });
        for (std::uint64_t visit = 1; visit < visits; visit += 2) {
            std::vector<std::byte> room(100);
            EXPECT(gone.erase(member.worker.receive({.tag = {visit}}, room).source) == 1 && test::matches(room, visit));
        }
        member.runtime.close();
    };
    test::run_parties({}, server, [](Member& member, const std::string& address, std::uint32_t /*number*/) {
        member.start();
        std::set<Peer> peers;
        for (std::uint64_t visit = 0; visit < visits; ++visit) {
            const Peer peer = member.worker.connect(address);
            EXPECT(peers.insert(peer).second && member.worker.call(peer, ask) <= visit);
            if (visit % 2 == 1) member.worker.send(peer, {visit}, test::pattern(100, visit));
            member.worker.disconnect(peer);
        }
        member.runtime.close();
    });
}

TEST_CASE("a server that closes takes leave of its clients, and frees one whose tagged message it never received") {
    const auto server = [](Member& member) {
        first_client(member);
        member.worker.wait_until([&] { return member.worker.peek({}).has_value(); });
        EXPECT_ERROR(member.runtime.close(), "unmatched: 1 tagged message was never received");
    };
    test::run_parties({}, server, [](Member& member, const std::string& address, std::uint32_t /*number*/) {
        std::atomic<bool> left = false;
        member.worker.on_leave([&](Peer /*peer*/, const weft::Status& status) { left = status.done(); });
        member.start();
        const Peer peer = member.worker.connect(address);
        EXPECT_ERROR(member.worker.send(peer, weft::Tag{0}, test::pattern(100'000, 0)), "closed without receiving it");
        member.until([&] { return left.load(); });
        EXPECT_ERROR(member.worker.connect(address, {.timeout = 100ms}), "within 100 ms: Connection refused");
        member.runtime.close();
    });
}

TEST_CASE("a peer that does not leave in time is cut off, and both ends are told") {
    const bool by_closing = GENERATE(false, true);
    const auto server = [&](Member& member) {
        const Peer client = first_client(member);
        member.meet_while_progressing(true);
        weft::Request asked;
        std::uint64_t answer = 0;
        member.worker.call(client, ask, {}, {&answer, asked});
        if (by_closing) {
            EXPECT_ERROR(member.runtime.close(), "timed_out: closing gave up after 200 ms: connection 1 did not leave");
        } else {
            EXPECT_ERROR(member.worker.disconnect(client, {.timeout = 0s}), "did not leave in time");
            EXPECT_ERROR(member.worker.wait(asked).throw_if_failed(), "connection 1 was cut off");
            EXPECT_ERROR(member.worker.flush(), "connection 1 was cut off");
            EXPECT(member.worker.flush());
        }
        EXPECT(asked.status().failed());
        member.meet();
        member.meet();
    };
    const auto client = [](Member& member, const std::string& address, std::uint32_t /*number*/) {
        member.worker.on(ask, [](Peer /*source*/) { return std::uint64_t{1}; });
        member.worker.connect(address);
        member.go_silent();
        member.meet();
        member.meet();
        // With no callback for it, the failure is an error of the worker.
        EXPECT_ERROR(member.worker.wait_until([] { return false; }, test::patience), "peer_failed: connection 1");
        member.meet();
        member.runtime.close();
    };
    const auto hurried = [](weft::Options& options) { options.settings.close_timeout = 200ms; };
    test::run_parties({.adjust_server = hurried}, server, client);
}

TEST_CASE("a connection that is still being made takes no message, and can be given up") {
    const auto server = [](Member& member) {
        member.go_silent();
        member.meet();
        member.meet();
        member.runtime.close();
    };
    test::run_parties({}, server, [](Member& member, const std::string& address, std::uint32_t /*number*/) {
        member.meet();
        weft::Request given_up;
        weft::Request unfinished;
        const Peer peer = member.worker.connect(address, {.completion = given_up});
        member.worker.connect(address, {.completion = unfinished});
        EXPECT_ERROR(member.worker.send(peer, ping), "has not joined yet");
        EXPECT_ERROR(member.worker.connect(address, {.timeout = 50ms}), "something listens there and does not answer");
        EXPECT_CONTAINS(member.worker.explain(), "connecting to " + address + ": ");
        weft::Request cancelled;
        member.worker.connect(address, {.completion = cancelled});
        EXPECT(member.worker.cancel(cancelled) && cancelled.status().code() == weft::Code::cancelled);
        member.worker.disconnect(peer);
        EXPECT(given_up.status().code() == weft::Code::cancelled && unfinished.status().pending());
        member.runtime.close();
        EXPECT(unfinished.status().code() == weft::Code::cancelled);
        EXPECT_ERROR(member.worker.connect(address), "closed: cannot connect");
        member.meet();
    });
}

TEST_CASE("a client can leave a server that never stops passing messages on to it") {
    const auto server = [](Member& member) {
        weft::Worker& worker = member.worker;
        const Peer client = first_client(member);
        std::atomic<bool> left = false;
        worker.on(ping, [&](Peer self) {
            static_cast<void>(worker.try_send(client, ping));
            if (!left) worker.send(self, ping);
        });
        worker.on_leave([&](Peer /*peer*/, const weft::Status& status) { left = status.done(); });
        worker.send(worker.self(), ping);
        member.start();
        member.until([&] { return left.load(); });
        member.runtime.close();
    };
    test::run_parties({}, server, [](Member& member, const std::string& address, std::uint32_t /*number*/) {
        std::atomic<int> pings = 0;
        member.worker.on(ping, [&](Peer /*source*/) { ++pings; });
        member.start();
        member.worker.connect(address);
        member.until([&] { return pings > 100; });
        member.runtime.close();
    });
}

TEST_CASE("a handler may disconnect its sender, and still reply") {
    const auto server = [](Member& member) {
        weft::Request gone;
        std::atomic<bool> asked = false;
        member.worker.on(ping, [&](Peer source) {
            member.worker.disconnect(source, {.completion = gone});
            member.worker.send(source, ping);
            asked = true;
        });
        member.start();
        member.until([&] { return asked && gone.status().done(); });
        member.runtime.close();
    };
    test::run_parties({}, server, [](Member& member, const std::string& address, std::uint32_t /*number*/) {
        std::atomic<bool> answered = false;
        member.worker.on(ping, [&](Peer /*source*/) { answered = true; });
        member.start();
        member.worker.send(member.worker.connect(address), ping);
        member.runtime.close();
        EXPECT(answered);
    });
}

// Under AddressSanitizer this also shows that the provider has let go of the buffer.
TEST_CASE("the buffer of a send to a peer that was cut off can be freed, though that peer goes on") {
    constexpr weft::Message<weft::Bytes> block{4};
    const auto server = [&](Member& member) {
        const Peer client = first_client(member);
        member.worker.on_error([](const std::exception_ptr& /*error*/) {});
        {
            const std::vector<std::byte> large = test::pattern(32 << 20, 0);
            weft::Request sent;
            member.worker.send(client, block, large, {.completion = sent});
            member.meet_while_progressing(true);
            member.worker.wait(sent, 50ms).throw_if_failed();
            EXPECT_ERROR(member.worker.disconnect(client, {.timeout = 0s}), "did not leave in time");
            EXPECT(member.worker.wait(sent, test::patience).failed());
        }
        member.meet();
        member.meet_while_progressing(true);
        drain(member);
        member.runtime.close();
    };
    test::run_parties({}, server, [&](Member& member, const std::string& address, std::uint32_t /*number*/) {
        std::vector<std::byte> room(32 << 20);
        bool placed = false;
        bool handled = false;
        bool left = false;
        const auto place = [&](const weft::Offer& /*offer*/) {
            placed = true;
            return weft::Placement{room};
        };
        const auto handle = [&](Peer /*source*/, weft::Bytes payload) {
            EXPECT(test::matches(payload, 0));
            handled = true;
        };
        member.worker.on(block, handle, {place});
        member.worker.on_leave([&](Peer /*peer*/, const weft::Status& status) { left = status.failed(); });
        std::string errors;
        member.worker.on_error(
            [&](const std::exception_ptr& error) { errors += test::error_of([&] { std::rethrow_exception(error); }); });
        member.go_silent();
        member.worker.connect(address);
        member.until([&] { return placed; });
        member.meet();
        member.meet();
        member.until([&] { return left; });
        // A device may have read all of it before the cut.
        EXPECT(!handled || test::target().has_rdma());
        if (!handled) EXPECT_CONTAINS(errors, "lost a message of 33554432 bytes");
        member.meet();
        drain(member);
        member.runtime.close();
    });
}

}  // namespace test::leaving
