#include "support/job.hpp"
#include "support/long_sleeps.hpp"

#include <thread>

namespace test::wake_ups {
namespace {

const weft::Settings sleeping{.wait = weft::Wait::sleep};

/// A lost wake-up makes its round last a whole long sleep, which no load on the machine comes near.
void expect_prompt_rounds(int rounds, const std::function<void()>& round) {
    const LongSleeps long_sleeps;
    for (; rounds != 0; --rounds) {
        const auto start = std::chrono::steady_clock::now();
        round();
        const bool was_woken = std::chrono::steady_clock::now() - start < LongSleeps::length / 2;
        EXPECT(was_woken);
    }
}

}  // namespace

// On a fabric that can always wake a worker. This also fails if weft's sleeps are no longer made long.
TEST_CASE("wake ends a sleep that has begun") {
    weft::detail::sim::Network network(0, {});
    const Mode mode = GENERATE(Mode::manual, Mode::epoll);
    const weft::Settings settings{.wait = weft::Wait::sleep, .timestamps = weft::Timestamps::off};
    run_job({.ranks = 1, .settings = settings, .mode = mode, .network = &network}, [](Member& me) {
        expect_prompt_rounds(10, [&] {
            std::atomic<bool> woken = false;
            const std::jthread other([&, before = LongSleeps::begun()](const std::stop_token& stop) {
                while (LongSleeps::begun() == before && !stop.stop_requested()) std::this_thread::sleep_for(100us);
                woken = true;
                me.worker.wake();
            });
            me.until([&] { return woken.load(); });
        });
        me.runtime.close();
    });
}

// The predicate itself calls `wake`, which puts the call between the last look at the predicate and the sleep.
TEST_CASE("wake prevents a sleep that is about to begin") {
    run_job({.ranks = 1, .settings = sleeping}, [](Member& me) {
        me.start();
        expect_prompt_rounds(100, [&] {
            int looks = 0;
            me.until([&] {
                me.worker.wake();
                return ++looks > 2;  // the first look comes before the wait's loop
            });
        });
        me.runtime.close();
    });
}

TEST_CASE("wake makes a sleeping wait look at its predicate again") {
    run_job({.ranks = 1, .settings = sleeping}, [](Member& me) {
        constexpr int rounds = 3000;
        me.start();
        std::atomic<int> turn = 0;
        const std::jthread other([&](const std::stop_token& stop) {
            const std::stop_callback on_failure(stop, [&] {
                turn = -1;
                turn.notify_one();
            });
            for (int round = 0; round < rounds && !stop.stop_requested(); ++round) {
                turn.wait(2 * round);
                ++turn;
                me.worker.wake();
            }
        });
        expect_prompt_rounds(rounds, [&] {
            const int answer = turn++ + 2;
            turn.notify_one();
            me.until([&] { return turn == answer; });
        });
        me.runtime.close();
    });
}

TEST_CASE("no wake-up is lost between sleeping peers") {
    run_job({.settings = sleeping}, [](Member& me) {
        constexpr weft::Message<int> number{1};
        int sent = 0;
        int received = 0;
        me.worker.on(number, [&](weft::Peer /*source*/, int value) { EXPECT_EQ(value, received++); });
        me.start();
        const auto round_trip = [&] {
            if (me.rank == 0) me.worker.send(me.next, number, sent);
            me.until([&] { return received > sent; });
            if (me.rank == 1) me.worker.send(me.next, number, sent);
            ++sent;
        };
        // Some providers connect only while they are polled, so the first messages need sleeps that end by themselves.
        round_trip();
        round_trip();
        expect_prompt_rounds(3000, round_trip);
        me.runtime.close();
    });
}

TEST_CASE("no wake-up of a sleeping progress thread is lost") {
    run_job({.ranks = 1, .settings = sleeping, .mode = Mode::handlers}, [](Member& me) {
        me.start();
        expect_prompt_rounds(5000, [&] { me.worker.barrier(); });
        me.runtime.close();
    });
}

}  // namespace test::wake_ups
