// The failure model, where minutes cost nothing.

#include "simulation/seeds.hpp"
#include "support/expect.hpp"

#include <weft/runtime.hpp>
#include <weft/simulation.hpp>

using namespace std::chrono_literals;
using test::check_seeds;
using test::quiet;
using weft::Rank;
using weft::simulated_time;

namespace {

constexpr weft::Message<weft::Bytes> payload{1};
constexpr weft::Call<void, void> ping{2};

}  // namespace

TEST_CASE("a crash fails the collectives of every survivor within seconds, and each learns who died") {
    check_seeds(
        {.ranks = 60, .faults = {.crashes = 1}},
        [] {
            weft::Runtime runtime(quiet());
            weft::Worker& worker = runtime.worker();
            std::vector<std::string> errors;
            worker.on_error([&](const std::exception_ptr& error) {
                errors.push_back(test::error_of([&] { std::rethrow_exception(error); }));
            });
            const std::string cause = test::error_of([&] {
                while (true) worker.barrier();
            });
            EXPECT_CONTAINS(cause, "has failed");
            EXPECT(worker.wait_until([&] { return !errors.empty(); }, 5s));
            EXPECT_EQ(errors[0].substr(0, errors[0].find(" has")), cause.substr(0, cause.find(" has")));
            EXPECT(simulated_time() < 5s);
            static_cast<void>(worker.wait_until([] { return false; }, 5s));  // until the others know too
        },
        5);
}

TEST_CASE("a rank that is busy for minutes is not failed") {
    check_seeds({}, [] {
        weft::Runtime runtime(quiet());
        runtime.worker().on(ping, [](weft::Peer /*source*/) {});
        if (runtime.rank() == Rank(1)) weft::simulate_work(5min);
        runtime.worker().call(Rank(1), ping);
        EXPECT(simulated_time() >= 5min);
        runtime.close();
    });
}

TEST_CASE("a limit on silence fails a rank that is silent for longer, and no rank that is only idle") {
    check_seeds({}, [] {
        weft::Runtime runtime(test::manual(quiet(2s)));
        weft::Worker& worker = runtime.worker();
        worker.on(ping, [](weft::Peer /*source*/) {});
        worker.barrier();
        static_cast<void>(worker.wait_until([] { return false; }, 1min));
        // Nor is a rank that was away itself any reason to fail the other.
        weft::simulate_work(10s);
        worker.quiesce();
        if (runtime.rank() == Rank(1)) {
            weft::simulate_work(10s);
            return;
        }
        static_cast<void>(worker.wait_until([] { return false; }, 100ms));
        const auto start = simulated_time();
        EXPECT_ERROR(worker.call(Rank(1), ping), "rank 1 has failed: it has been silent for 2 s");
        EXPECT(simulated_time() - start > 1500ms && simulated_time() - start < 2200ms);
    });
}

TEST_CASE("a cut link is found within the limit on silence, and otherwise in half a minute") {
    const std::chrono::nanoseconds limit = GENERATE(0s, 3s);
    check_seeds({.faults = {.cuts = 1}}, [&] {
        weft::Runtime runtime(quiet(limit));
        const auto forever = [&] {
            while (true) runtime.worker().barrier();
        };
        EXPECT_ERROR(forever(), "has failed");
        EXPECT(simulated_time() < (limit != 0s ? limit + 300ms : 31s));
    });
}

TEST_CASE("a flush reports what a dead rank lost once, and closing still delivers to the others") {
    check_seeds({.ranks = 3}, [] {
        weft::Runtime runtime(test::manual());
        weft::Worker& worker = runtime.worker();
        int handled = 0;
        worker.on(payload, [&](weft::Peer /*source*/, weft::Bytes /*bytes*/) { ++handled; });
        worker.on_error([](const std::exception_ptr& /*error*/) {});
        worker.barrier();
        const std::vector<std::byte> bytes(3000);
        if (runtime.rank() == Rank(2)) {
            weft::simulate_work(1s);
        } else if (runtime.rank() == Rank(1)) {
            worker.wait_until([&] { return handled == 200; });
        } else {
            weft::simulate_work(100ms);  // until rank 2 has surely left the barrier
            worker.send(Rank(2), payload, bytes);
            EXPECT_ERROR(worker.flush(), "rank 2 has failed");
            EXPECT(worker.flush());
            EXPECT_EQ(worker.statistics().backlog_bytes, 0);
            for (int count = 0; count < 200; ++count) worker.send(Rank(1), payload, bytes);
            EXPECT_ERROR(runtime.close(), "rank 2 has failed");
        }
    });
}

TEST_CASE("a burst reaches the survivors even if a death is found only while closing") {
    check_seeds({.ranks = 3}, [] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        int handled = 0;
        worker.on(payload, [&](weft::Peer /*source*/, weft::Bytes /*bytes*/) { ++handled; });
        if (runtime.rank() == Rank(0)) {
            for (int count = 0; count < 100; ++count) worker.send(Rank(1), payload, {});
            EXPECT_ERROR(runtime.close(), "rank 2 has failed");
        } else if (runtime.rank() == Rank(1)) {
            worker.on_error([](const std::exception_ptr& /*error*/) {});
            weft::simulate_work(2s);
            worker.wait_until([&] { return handled == 100; });
        }
    });
}

TEST_CASE("a rank that was failed for its silence is told, and does not wait for ever") {
    int started = 0;
    check_seeds({}, [&] {
        const bool is_impatient = ++started % 2 == 0;
        weft::Runtime runtime(test::manual(quiet(is_impatient ? 1s : 0s)));
        weft::Worker& worker = runtime.worker();
        const Rank other(1 - runtime.rank().value());
        worker.on_error([](const std::exception_ptr& /*error*/) {});
        worker.barrier();
        if (is_impatient) {
            static_cast<void>(worker.wait_until([] { return false; }, 1min));
            return;
        }
        weft::simulate_work(5s);
        EXPECT_ERROR(worker.call(other, ping), "it had taken this worker for failed");
        EXPECT(simulated_time() < 6s);
    });
}

TEST_CASE("a collective that times out while it is queued fails no earlier one") {
    check_seeds({}, [] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        if (runtime.rank() == Rank(1)) weft::simulate_work(10ms);
        weft::Request first;
        worker.barrier({first});
        EXPECT_ERROR(worker.barrier({.timeout = runtime.rank() == Rank(0) ? 1ms : weft::forever}),
                     "at rank 0 timed out");
        // The other's may hear of the failure before it has finished.
        EXPECT(worker.wait(first).done() || runtime.rank() == Rank(1));
        static_cast<void>(worker.wait_until([] { return false; }, 20ms));
    });
}

TEST_CASE("a tagged send that is given up while it waits for the budget is never received") {
    check_seeds({}, [] {
        weft::Runtime runtime({.settings = {.tag_budget = 8192}});
        weft::Worker& worker = runtime.worker();
        constexpr int fillers = 25;
        const std::vector<std::byte> large(100'000);
        weft::Counter ended;
        worker.on(payload, [&](weft::Peer source, weft::Bytes /*bytes*/) {
            for (int count = 0; count < fillers; ++count) worker.send(source, weft::Tag{1}, {});
            worker.send(source, weft::Tag{2}, large, {.completion = ended, .timeout = 1ms});
        });
        if (runtime.rank() == Rank(1)) {
            worker.send(Rank(0), payload, {});
            static_cast<void>(worker.wait_until([] { return false; }, 1s));
            for (int count = 0; count < fillers; ++count) worker.receive({Rank(0), weft::Tag{1}}, {});
        }
        worker.quiesce();
        EXPECT_EQ(ended.errors(), runtime.rank() == Rank(0) ? 1 : 0);
        EXPECT(!worker.peek({{}, weft::Tag{2}}));
        runtime.close();
    });
}

TEST_CASE("a tagged send with timestamps that times out is never received") {
    check_seeds({}, [] {
        weft::Runtime runtime({.settings = {.timestamps = weft::Timestamps::host}});
        weft::Worker& worker = runtime.worker();
        const std::vector<std::byte> large(100'000);
        weft::SendTimestamps stamps;
        if (runtime.rank() == Rank(0)) {
            EXPECT_ERROR(worker.send(Rank(1), weft::Tag{1}, large, {.timestamps = &stamps, .timeout = 1s}),
                         "timed out");
        }
        worker.quiesce();
        EXPECT(!worker.peek({{}, weft::Tag{1}}));
        runtime.close();
    });
}

TEST_CASE("nothing more is written to a region once it has been destroyed under a matched receive") {
    check_seeds(
        {},
        [] {
            weft::Runtime runtime(quiet());
            weft::Worker& worker = runtime.worker();
            worker.on_error([](const std::exception_ptr& /*error*/) {});
            std::vector<std::byte> memory(40 << 20, runtime.rank() == Rank(0) ? std::byte{1} : std::byte{0});
            weft::Request request;
            if (runtime.rank() == Rank(0)) {
                worker.send(Rank(1), weft::Tag{1}, memory, {.completion = request});
                worker.send(Rank(1), payload, {});
            } else {
                weft::Region region = worker.register_memory(memory);
                worker.on(payload, [&](weft::Peer /*source*/, weft::Bytes /*bytes*/) { region = weft::Region(); });
                worker.post_receive({Rank(0), weft::Tag{1}}, memory, {.completion = request, .region = &region});
                EXPECT(worker.wait(request).failed());
            }
            static_cast<void>(worker.wait(request));
            worker.quiesce();
            EXPECT(runtime.rank() == Rank(0) || memory.back() == std::byte{0});
            runtime.close();
        },
        2);
}

TEST_CASE("a root that has run ahead hears that a member has destroyed the group") {
    check_seeds({}, [] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        worker.on_error([](const std::exception_ptr& /*error*/) {});
        std::unique_ptr<weft::Group> group = worker.split(0);
        std::vector<std::byte> large(100'000);
        if (runtime.rank() == Rank(0)) {
            EXPECT_ERROR(group->broadcast(Rank(0), large), "rank 1 has destroyed the group");
        } else {
            static_cast<void>(worker.wait_until([] { return false; }, 1s));
            group.reset();
        }
        runtime.close();
    });
}

TEST_CASE("a late member hears of a mismatch though the others have finished and destroyed the group") {
    check_seeds({.ranks = 3}, [] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        worker.on_error([](const std::exception_ptr& /*error*/) {});
        std::unique_ptr<weft::Group> group = worker.split(0);
        std::array<std::byte, 8> data{};
        if (runtime.rank() == Rank(2)) {
            weft::simulate_work(1s);
            EXPECT_ERROR(group->broadcast(Rank(1), data), "disagree on a collective call");
        } else {
            const std::array<std::uint64_t, 1> mine{1};
            std::array<std::uint64_t, 1> sum{};
            // Each takes itself for a leaf, and sends to the other.
            const std::string error =
                test::error_of([&] { group->reduce(Rank(1 - runtime.rank().value()), weft::Reduce::sum, mine, sum); });
            EXPECT(error == "nothing was thrown" || test::contains(error, "disagree on a collective call"));
            group.reset();
        }
        runtime.close();
    });
}

TEST_CASE("the messages before a blocking broadcast leave, though its root need not wait") {
    check_seeds({}, [] {
        weft::Runtime runtime;
        weft::Worker& worker = runtime.worker();
        int handled = 0;
        worker.on(payload, [&](weft::Peer /*source*/, weft::Bytes /*bytes*/) { ++handled; });
        worker.barrier();
        std::array<std::byte, 8> data{};
        for (int count = 0; runtime.rank() == Rank(0) && count < 3; ++count) worker.send(Rank(1), payload, data);
        worker.broadcast(Rank(0), data);
        if (runtime.rank() == Rank(0)) {
            weft::simulate_work(10s);
        } else {
            EXPECT(worker.wait_until([&] { return handled == 3; }, 1s));
        }
        runtime.close();
    });
}

TEST_CASE("a send that is not accepted in time has no effect, and the explainer says why") {
    check_seeds({}, [] {
        weft::Runtime runtime(test::manual({.settings = {.tag_budget = 16 * 1024}}));
        weft::Worker& worker = runtime.worker();
        std::uint64_t count = 0;
        worker.on(payload, [&](weft::Peer /*source*/, weft::Bytes /*bytes*/) { --count; });
        worker.quiesce();
        EXPECT_EQ(worker.explain(), "");
        const std::vector<std::byte> bytes(1000);
        const auto flood = [&](auto kind) {
            for (;; ++count) worker.send(Rank(1), kind, bytes, {.timeout = 20s});
        };
        if (runtime.rank() == Rank(0)) {
            EXPECT_ERROR(flood(payload), "an operation for rank 1 timed out before it was accepted");
            EXPECT_CONTAINS(worker.explain(), "rank 1, last heard from 20 s ago");
        } else {
            weft::simulate_work(30s);
        }
        worker.quiesce();
        EXPECT_EQ(worker.sum(std::exchange(count, 0)), 0);

        if (runtime.rank() == Rank(0)) {
            EXPECT_ERROR(flood(weft::Tag{1}), "timed out");
            EXPECT_CONTAINS(worker.explain(), "the tagged budget is full for sends to rank 1");
        } else {
            static_cast<void>(worker.wait_until([] { return false; }, 30s));
        }
        count = worker.sum(count);
        std::vector<std::byte> into(bytes.size());
        if (runtime.rank() == Rank(1)) EXPECT_CONTAINS(worker.explain(), "the tagged budget is full here");
        for (; runtime.rank() == Rank(1) && count != 0; --count) worker.receive({Rank(0), weft::Tag{1}}, into);
        runtime.close();
    });
}

TEST_CASE("a member may destroy a group whose collective has failed, while others still send it RTS") {
    const auto program = [] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        auto group = worker.split(0);
        std::vector<std::byte> data(100'000);
        // The timeouts fall on every stage of the collective.
        for (auto timeout = 1us; timeout < 40us; timeout += 1us) {
            const weft::Timeout own = runtime.rank() == Rank(0) ? weft::forever : timeout;
            try {
                group->broadcast(Rank(0), data, {.timeout = own});
            } catch (const weft::Error& error) {
                EXPECT(error.code() == weft::Code::timed_out || error.code() == weft::Code::peer_failed);
            }
            group.reset();
            worker.quiesce();
            group = worker.split(0);
        }
        runtime.close();
    };
    check_seeds({.ranks = 3}, program);
}

TEST_CASE("a flush reports the tagged messages that still waited for the budget of a rank that died") {
    check_seeds({}, [] {
        weft::Runtime runtime({.settings = {.tag_budget = 8192, .log = weft::LogLevel::off}});
        weft::Worker& worker = runtime.worker();
        bool failed = false;
        worker.on_error([&](const std::exception_ptr& /*error*/) { failed = true; });
        worker.on(payload, [&](weft::Peer source, weft::Bytes /*bytes*/) {
            for (int count = 0; count < 30; ++count) worker.send(source, weft::Tag{1}, {});
        });
        if (runtime.rank() == Rank(1)) {
            worker.send(Rank(0), payload, {});
            static_cast<void>(worker.wait_until([] { return false; }, 1s));
            worker.send(Rank(0), weft::Tag{2}, {});  // which confirms all that has come
            worker.flush();
            return;
        }
        worker.wait_until([&] { return failed; });
        EXPECT_ERROR(worker.flush(), "rank 1 has failed");
    });
}

TEST_CASE("a flush goes on once a send with timestamps has left the backlog") {
    check_seeds({}, [] {
        weft::Runtime runtime({.settings = {.timestamps = weft::Timestamps::host}});
        weft::Worker& worker = runtime.worker();
        weft::SendTimestamps stamps;
        weft::Request sent;
        const std::vector<std::byte> bytes(1000);
        worker.on(payload, [](weft::Peer /*source*/, weft::Bytes /*bytes*/) {});
        worker.on(ping, [&](weft::Peer /*source*/) {
            for (int count = 0; count < 40; ++count) worker.send(Rank(1), payload, bytes);
            worker.send(Rank(1), payload, weft::Bytes(), {.completion = sent, .timestamps = &stamps});
        });
        if (runtime.rank() == Rank(0)) {
            worker.call(worker.self(), ping);
            EXPECT(worker.flush(5s));
        } else {
            static_cast<void>(worker.wait_until([] { return false; }, 10s));
        }
        runtime.close();
    });
}
