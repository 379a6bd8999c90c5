#include "support/streams.hpp"

#include <array>
#include <bit>
#include <cmath>

namespace test::collectives {

using weft::Peer;
using weft::Rank;

TEST_CASE("nobody leaves a barrier before everybody has entered it") {
    const std::uint32_t ranks = GENERATE(1U, 2U, 3U, 5U);
    std::atomic<std::uint32_t> entered = 0;
    run_job({.ranks = ranks}, [&](Member& me) {
        me.start();
        for (std::uint32_t round = 1; round <= 30; ++round) {
            ++entered;
            me.worker.barrier();
            EXPECT(entered >= round * me.size);
        }
        me.meet();  // a rank that has left may block outside weft
        me.runtime.close();
    });
}

TEST_CASE("a sum is exact for integers, and has the same bits on every rank for reals") {
    const std::uint32_t ranks = GENERATE(1U, 3U, 4U, 6U);
    std::array<double, 6> sums{};
    run_job({.ranks = ranks}, [&](Member& me) {
        me.start();
        EXPECT_EQ(me.worker.sum(me.rank + 1), me.size * (me.size + 1) / 2);
        EXPECT_EQ(me.worker.sum(-5), -5 * static_cast<int>(me.size));
        EXPECT_EQ(me.worker.sum(UINT64_MAX), 0 - std::uint64_t{me.size});
        sums[me.rank] = me.worker.sum(std::pow(0.1, me.rank));
        me.runtime.close();
    });
    CHECK(std::abs(sums[0] - (1 - std::pow(0.1, ranks)) / 0.9) < 1e-12);
    for (std::uint32_t rank = 0; rank < ranks; ++rank) {
        CHECK(std::bit_cast<std::uint64_t>(sums[rank]) == std::bit_cast<std::uint64_t>(sums[0]));
    }
}

TEST_CASE("a rank that repeats a collective which ends at once runs its handlers") {
    const bool is_posted = GENERATE(false, true);
    run_job({.ranks = 1, .mode = Mode::manual}, [&](Member& me) {
        constexpr weft::Message<int> number{1};
        std::array<int, 1> received{};
        std::array<int, 1> total{};
        me.worker.on(number, [&](Peer /*source*/, int value) { received[0] = value; });
        me.worker.send(me.worker.self(), number, 7);
        weft::Request request;
        const weft::Completion completion = is_posted ? weft::Completion(request) : weft::Completion();
        for (int round = 0; round < 100 && total[0] == 0; ++round) {
            me.worker.allreduce(weft::Reduce::sum, received, total, {.completion = completion});
            if (is_posted) EXPECT(me.worker.wait(request).done());
        }
        EXPECT_EQ(total[0], 7);
        me.runtime.close();
    });
}

TEST_CASE("quiesce waits for every message that a message caused, small or large") {
    const std::uint32_t ranks = GENERATE(1U, 2U, 5U);
    std::atomic<std::uint64_t> handled = 0;
    run_job({.ranks = ranks}, [&](Member& me) {
        constexpr weft::Message<weft::Bytes> branch{1};
        const std::vector<std::byte> payload(40'000);
        me.worker.on(branch, [&](const weft::Delivery& delivery, weft::Bytes /*payload*/) {
            const std::uint32_t depth = delivery.immediate().value();
            const std::uint64_t number = ++handled;
            for (std::uint64_t child = 0; depth != 0 && child < 2; ++child) {
                const std::size_t size = (number + child) % 16 == 0 ? payload.size() : 8;
                me.worker.send(Rank((number + child) % me.size), branch, weft::Bytes(payload).first(size), {depth - 1});
            }
        });
        me.start();
        for (std::uint64_t round = 1; round <= 5; ++round) {
            if (me.rank == round % me.size) me.worker.send(me.next, branch, weft::Bytes(), {7U});
            me.worker.quiesce();
            EXPECT_EQ(handled.load(), round * 255);
            me.worker.barrier();
        }
        me.runtime.close();
    });
}

TEST_CASE("workers that disagree on a collective call are all told so, and can go on") {
    run_job({.ranks = 3}, [](Member& me) {
        me.start();
        EXPECT_ERROR(me.rank == 2 ? static_cast<void>(me.worker.quiesce()) : me.worker.barrier(),
                     "disagree on a collective call");
        EXPECT_EQ(me.worker.sum(1), 3);
        me.runtime.close();
    });
}

TEST_CASE("a burst sent just before closing is handled, and so are the replies") {
    run_job({.ranks = 3}, [](Member& me) {
        constexpr weft::Message<int> ping{1};
        constexpr weft::Message<int> pong{2};
        int pongs = 0;
        me.worker.on(ping, [&](Peer source, int value) { me.worker.send(source, pong, value); });
        me.worker.on(pong, [&](Peer /*source*/, int /*value*/) { ++pongs; });
        me.start();
        for (int value = 0; value < 20'000; ++value) me.worker.send(me.next, ping, value);
        me.runtime.close();
        EXPECT_EQ(pongs, 20'000);
    });
}

TEST_CASE("a closed runtime refuses sends and waits, and can be closed again") {
    run_job({}, [](Member& me) {
        constexpr weft::Message<int> number{1};
        me.worker.on(number, [](Peer /*source*/, int /*value*/) {});
        me.start();
        for (int value = 0; value < 3; ++value) me.worker.send(me.next, number, value);
        me.runtime.close();
        EXPECT_ERROR(me.worker.send(me.next, number, 0), "closed: ");
        EXPECT_ERROR(me.worker.barrier(), "closed: ");
        EXPECT_ERROR(me.worker.start(), "closed: ");
        EXPECT_EQ(me.worker.progress(), 0);
        me.runtime.close();
    });
}

TEST_CASE("closing gives up at its deadline when a peer has stopped, and cancels what is pending") {
    run_job({.settings = {.close_timeout = 200ms, .log = weft::LogLevel::off}, .mode = Mode::manual}, [](Member& me) {
        if (me.rank == 0) {
            const auto source = pattern(100'000, 0);
            weft::Request request;
            weft::Status heard;
            me.worker.send(me.next, Streams::message, source, {.completion = request});
            me.worker.send(me.next, Streams::message, source, {.completion = [&](const auto& end) { heard = end; }});
            EXPECT_ERROR(me.runtime.close(), "timed_out: closing gave up after 200 ms");
            EXPECT(request.status().code() == weft::Code::cancelled && heard.code() == weft::Code::cancelled);
        }
        me.meet();
    });
}

TEST_CASE("a rank that leaves a barrier with data still on its way holds up nobody by blocking outside weft") {
    run_job({.mode = Mode::manual}, [](Member& me) {
        const std::vector<std::byte> source(std::size_t{24} << 20U);
        bool offered = false;
        std::vector<std::byte> room(source.size());
        const auto place = [&](const weft::Offer& /*offer*/) {
            offered = true;
            return weft::Placement{room};
        };
        me.worker.on(Streams::message, [](Peer /*source*/, weft::Bytes /*payload*/) {}, {.place = place});
        weft::Request request;
        if (me.rank == 0) me.worker.send(me.next, Streams::message, source, {.completion = request});
        if (me.rank == 1) me.until([&] { return offered; });
        me.meet_while_progressing(me.rank == 0);
        me.worker.barrier();
        me.meet();
        me.runtime.close();
        EXPECT(request.status().done());
    });
}

TEST_CASE("a barrier does not wait for a rank that has left it to answer something else") {
    run_job({.ranks = 4, .settings = {.memory = std::size_t{768} << 10U}, .mode = Mode::manual}, [](Member& me) {
        Streams streams(me, cycle({16'000}));
        if (me.rank == 0) {
            streams.send(Rank(3));
            static_cast<void>(me.worker.flush(0s));
        }
        me.worker.barrier();
        me.meet();
        me.runtime.close();
        EXPECT_EQ(streams.total(), me.rank == 3 ? 1 : 0);
    });
}

}  // namespace test::collectives
