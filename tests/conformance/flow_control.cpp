#include "support/streams.hpp"

#include <thread>

namespace test::flow_control {

using weft::Peer;
using weft::Rank;

namespace {
constexpr weft::Message<std::uint64_t> request{1};
constexpr weft::Message<std::uint64_t> reply{2};
}  // namespace

TEST_CASE("senders that flood a slow handler wait for credit, and nothing is lost") {
    run_job({.ranks = 6, .settings = {.memory = 256 * 1024}}, [](Member& me) {
        Streams streams(me, cycle({200}));
        streams.also = [](const weft::Delivery& /*delivery*/, std::uint64_t number) {
            if (number % 100 == 0) std::this_thread::sleep_for(200us);
        };
        me.start();
        if (me.rank != 0) streams.send(Rank(0), 2000);
        me.runtime.close();
        EXPECT_EQ(streams.total(), me.rank == 0 ? 10'000 : 0);
        EXPECT(me.rank == 0 || me.worker.statistics().credit_waits != 0);
    });
}

TEST_CASE("a receiver that handles nothing stops its sender within the budget, and loses none of a million") {
    run_job({}, [](Member& me) {
        constexpr std::uint64_t count = 1'000'000;
        std::uint64_t value = 0;
        if (me.rank == 0) {
            const auto accepted = [&] { return me.worker.try_send(me.next, request, value).accepted(); };
            for (bool stuck = false; !stuck;) {
                while (value < count && accepted()) ++value;
                const std::uint64_t before = value;
                static_cast<void>(me.worker.wait_until([] { return false; }, 20ms));
                if (value < count && accepted()) ++value;
                stuck = value == before;
            }
            EXPECT(value * 8 < me.worker.statistics().buffer_bytes / 6);
        }
        me.meet();
        me.worker.on(request, [&](Peer /*source*/, std::uint64_t got) { EXPECT_EQ(got, value++); });
        me.start();
        if (me.rank == 0) {
            for (; value < count; ++value) me.worker.send(me.next, request, value);
        }
        me.runtime.close();
        EXPECT_EQ(value, count);
    });
}

TEST_CASE("peers that flood each other and reply from their handlers all finish") {
    const bool minimal = GENERATE(true, false);
    const std::uint32_t ranks = GENERATE(2U, 3U);
    const bool one_way = GENERATE(false, true);
    run_job({.ranks = ranks, .settings = minimal ? minimal_settings() : weft::Settings{}}, [&](Member& me) {
        const std::uint64_t flood = minimal ? 20'000 : 400'000;
        const std::uint64_t count = one_way && me.rank == 0 ? 0 : flood;
        std::uint64_t replies = 0;
        me.worker.on(request, [&](Peer source, std::uint64_t value) { me.worker.send(source, reply, value); });
        me.worker.on(reply, [&](Peer /*source*/, std::uint64_t value) { EXPECT_EQ(value, replies++); });
        me.start();
        for (std::uint64_t value = 0; value < count; ++value)
            me.worker.send(one_way ? Rank(0) : me.next, request, value);
        me.runtime.close();
        EXPECT_EQ(replies, count);
    });
}

TEST_CASE("a send that waits for room handles all the frames that a local peer has sent") {
    run_job({.mode = Mode::manual}, [](Member& me) {
        constexpr weft::Message<weft::Bytes> frame{1};
        const std::vector<std::byte> payload(me.worker.eager_limit(me.next));
        int from_peer = 0;
        me.worker.on(frame, [&](Peer source, weft::Bytes /*payload*/) { from_peer += source == me.next ? 1 : 0; });
        me.start();
        for (int count = 0; me.rank == 1 && count < 4; ++count) me.worker.send(me.next, frame, payload);
        me.worker.push();
        const bool is_local_receiver = me.rank == 0 && me.worker.provider_to(me.next) == "local";
        me.meet_while_progressing(!is_local_receiver);
        if (is_local_receiver) {
            while (from_peer == 0) me.worker.send(me.worker.self(), frame, payload);
            EXPECT_EQ(from_peer, 4);
        }
        me.runtime.close();
        EXPECT_EQ(from_peer, me.rank == 0 ? 4 : 0);
    });
}

TEST_CASE("a worker that forwards to a slow peer slows its own senders") {
    run_job({.ranks = 3, .settings = {.memory = 192 * 1024}}, [](Member& me) {
        constexpr std::uint64_t count = 60'000;
        std::uint64_t arrived = 0;
        me.worker.on(request, [&](Peer /*source*/, std::uint64_t value) { me.worker.send(Rank(2), reply, value); });
        me.worker.on(reply, [&](Peer /*source*/, std::uint64_t value) {
            EXPECT_EQ(value, arrived++);
            if (value % 500 == 0) std::this_thread::sleep_for(500us);
        });
        me.start();
        for (std::uint64_t value = 0; me.rank == 0 && value < count; ++value) me.worker.send(Rank(1), request, value);
        me.runtime.close();
        EXPECT_EQ(arrived, me.rank == 2 ? count : 0);
    });
}

TEST_CASE("at the backlog's cap a handler's send is not accepted and says so") {
    run_job({.settings = minimal_settings()}, [](Member& me) {
        constexpr weft::Message<void> go{3};
        std::uint64_t accepted = 0;
        std::uint64_t arrived = 0;
        me.worker.on(reply, [&](Peer /*source*/, std::uint64_t value) { EXPECT_EQ(value, arrived++); });
        me.worker.on(go, [&](Peer /*source*/) {
            weft::Status status;
            while ((status = me.worker.try_send(me.next, reply, accepted)).accepted()) ++accepted;
            EXPECT(status.retry());
            EXPECT(me.worker.statistics().backlog_bytes <= 16 * 1024UL);
            me.worker.send(me.next, reply, accepted++);  // one for each message always fits
            const auto send_all = [&] {
                for (;; ++accepted) me.worker.send(me.next, reply, accepted);
            };
            EXPECT_ERROR(send_all(), "backlog_full: ");
            EXPECT(me.worker.statistics().backlog_bytes <= 17 * 1024UL);
        });
        me.start();
        if (me.rank == 0) me.worker.send(me.worker.self(), go);
        me.worker.quiesce();
        EXPECT_EQ(me.worker.sum(accepted), me.worker.sum(arrived));
        EXPECT(me.rank != 0 || accepted > 1000);
        me.runtime.close();
    });
}

TEST_CASE("a peer that has stopped does not stall sends to the others") {
    run_job({.ranks = 3, .mode = Mode::manual}, [](Member& me) {
        Streams streams(me, cycle({3000}));
        me.worker.on(request, [](Peer /*source*/, std::uint64_t /*value*/) {});
        if (me.rank == 0) {
            for (int round = 0; round < 200; ++round) {
                while (me.worker.try_send(Rank(2), request, 0).accepted()) {
                }
                me.worker.progress();
            }
            streams.send(Rank(1), 3000);
            EXPECT(!me.worker.flush(10ms));
        }
        if (me.rank == 1) streams.await(3000);
        me.meet_while_progressing(me.rank != 2);
        me.runtime.close();
    });
}

TEST_CASE("flush returns only once the receiver has taken the messages") {
    run_job({.mode = Mode::manual}, [](Member& me) {
        Streams streams(me, cycle({64}));
        me.worker.barrier();
        me.meet();
        if (me.rank == 0) {
            streams.send(me.next, 100);
            EXPECT(!me.worker.flush(50ms));
        }
        me.meet();
        if (me.rank == 0) EXPECT(me.worker.flush(patience));
        // The sender makes no progress from here on, and need not.
        me.meet_while_progressing(me.rank == 1);
        if (me.rank == 1) streams.await(100);
        me.meet();
        me.runtime.close();
    });
}

TEST_CASE("a flush with a completion returns at once and can time out") {
    run_job({.mode = Mode::manual}, [](Member& me) {
        Streams streams(me, cycle({64}));
        me.worker.barrier();
        me.meet();
        weft::Request flushed;
        if (me.rank == 0) {
            streams.send(me.next, 100);
            weft::Request hurried;
            me.worker.flush({.completion = hurried, .timeout = 20ms});
            me.worker.flush({.completion = flushed});
            EXPECT(me.worker.wait(hurried).code() == weft::Code::timed_out);
            EXPECT(flushed.status().pending());
        }
        me.meet();
        if (me.rank == 0) me.worker.wait(flushed).throw_if_failed();
        me.meet_while_progressing(me.rank == 1);
        if (me.rank == 1) streams.await(100);
        me.meet();
        me.runtime.close();
    });
}

TEST_CASE("a job too large to divide the budget requests credit for each frame") {
    run_job({.ranks = 7, .settings = {.memory = 48 * 1024}}, [](Member& me) {
        Streams streams(me, cycle({8, 968, 8, 8, 500, 5000}));
        me.start();
        for (int round = 0; round < 20; ++round) {
            for (std::uint32_t to = 0; to < me.size; ++to) streams.send(Rank(to), 3);
        }
        me.runtime.close();
        EXPECT_EQ(streams.total(), 7 * 60);
    });
}

TEST_CASE("a send that has to wait carries the value it was given, whatever handlers do meanwhile") {
    run_job({.settings = minimal_settings(), .mode = Mode::manual}, [](Member& me) {
        std::uint64_t variable = 0;
        std::uint64_t expected = 0;
        me.worker.on(request, [&](Peer /*source*/, std::uint64_t value) {
            EXPECT_EQ(value, expected++);
            variable = UINT64_MAX;
        });
        for (std::uint64_t value = 0; value < 50'000; ++value) {
            variable = value;
            me.worker.send(me.next, request, variable);
        }
        me.runtime.close();
        EXPECT_EQ(expected, 50'000);
    });
}

TEST_CASE("copies for a peer that has stopped leave room for sends to the others") {
    run_job({.ranks = 3, .mode = Mode::manual}, [](Member& me) {
        constexpr weft::Message<weft::Bytes> large{3};
        Streams streams(me, cycle({8, 100'000}));
        me.worker.on(large, [](Peer /*source*/, weft::Bytes /*payload*/) {});
        if (me.rank == 0) {
            for (std::size_t size = std::size_t{4} << 20U; size > 20'000; size /= 2) {
                const std::vector<std::byte> payload(size);
                while (me.worker.try_send(Rank(2), large, payload).accepted()) {
                }
            }
            streams.send(Rank(1), 20);
            me.worker.push();
        }
        if (me.rank == 1) streams.await(20);
        me.meet_while_progressing(me.rank != 2);
        me.runtime.close();
    });
}

}  // namespace test::flow_control
