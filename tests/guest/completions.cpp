// What a real device's completion queue gives, seen through the public interface.

#include "guest/guest.hpp"
#include "support/steps.hpp"
#include "support/streams.hpp"

#include <array>
#include <future>
#include <thread>

namespace {

using namespace std::chrono_literals;
using test::Member;
using Clock = std::chrono::steady_clock;

struct Numbered {
    std::uint64_t thread;
    std::uint64_t number;
};

constexpr weft::Message<Numbered> numbered{1};

std::size_t poll_for(weft::Worker& worker, Clock::duration time) {
    std::size_t events = 0;
    for (const Clock::time_point end = Clock::now() + time; Clock::now() < end;) events += worker.progress();
    return events;
}

}  // namespace

TEST_CASE("each of a series of single messages completes once, and the polls between them find nothing") {
    test::run_job({.mode = test::Mode::manual}, [](Member& me) {
        const auto size_of = test::cycle({0, 8, 4000});  // inline or not
        test::Streams streams(me, size_of);
        weft::Counter sent;
        for (std::uint64_t number = 0; number < 30; ++number) {
            const test::Memory payload = test::pattern(size_of(number), test::Streams::key(0, number));
            if (me.rank == 0) me.worker.send(me.next, test::Streams::message, payload, {.completion = sent});
            me.until([&] { return sent.successes() + streams.total() > number; });
            me.meet_while_progressing(true);
            me.meet();
            // The connection's handshake may complete after the first message has arrived.
            const Clock::time_point deadline = Clock::now() + test::patience;
            while (number == 0 && poll_for(me.worker, 20ms) != 0) EXPECT(Clock::now() < deadline);
            const std::size_t events = poll_for(me.worker, 20ms);
            EXPECT_EQ(sent.successes() + streams.total(), number + 1);
            if (me.rank == 1) {
                EXPECT_EQ(me.worker.statistics().frames_received, number + 1);
                EXPECT_EQ(events, 0);
            }
            me.meet();
        }
        EXPECT_EQ(sent.errors() + me.worker.statistics().frames_dropped, 0);
        me.runtime.close();
    });
}

TEST_CASE("two threads that poll one worker under bursts lose no completion and repeat none") {
    constexpr std::uint64_t bursts = 20;
    constexpr std::uint64_t burst = 50;
    const auto share = [](std::uint32_t /*rank*/, weft::Options& options) { options.shared_workers = true; };
    test::run_job({.settings = {.aggregate = false}, .adjust = share, .mode = test::Mode::manual}, [](Member& me) {
        std::array<std::atomic<std::uint64_t>, 2> seen{};
        me.worker.on(numbered, [&](weft::Peer /*source*/, const Numbered& message) {
            EXPECT_EQ(message.number, seen.at(message.thread)++);
        });
        weft::Counter sent;
        const auto send_and_poll = [&](std::uint64_t thread) {
            const Clock::time_point deadline = Clock::now() + test::patience;
            for (std::uint64_t number = 0; number < bursts * burst;) {
                me.worker.send(me.next, numbered, {thread, number}, {.completion = sent});
                if (++number % burst != 0) continue;
                while (seen.at(thread) < number) {
                    EXPECT(Clock::now() < deadline);
                    if (me.worker.progress() == 0) std::this_thread::yield();
                }
            }
        };
        std::future<void> other = std::async(std::launch::async, send_and_poll, 1);
        send_and_poll(0);
        other.get();
        me.runtime.close();
        EXPECT(seen[0] == bursts * burst && seen[1] == bursts * burst);
        EXPECT_EQ(sent.successes(), 2 * bursts * burst);
        EXPECT_EQ(sent.errors() + me.worker.statistics().frames_dropped, 0);
    });
}
