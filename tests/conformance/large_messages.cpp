#include "support/streams.hpp"

#include <deque>
#include <thread>

namespace test::large_messages {

using weft::Bytes;
using weft::Code;
using weft::Delivery;
using weft::Peer;

namespace {
constexpr weft::Message<Bytes> large{1};
constexpr std::size_t size = 300'001;
}  // namespace

TEST_CASE("large messages go into the memory that the placement callback names, by RMA or in frames") {
    const bool rma = GENERATE(true, false);
    run_job({.settings = {.rma = rma}}, [&](Member& me) {
        constexpr std::uint32_t count = 40;
        std::deque<std::vector<std::byte>> places;
        std::uint32_t handled = 0;
        const auto place = [&](const weft::Offer& offer) {
            EXPECT(offer.source == Peer(me.next) && offer.immediate == places.size());
            return std::optional(weft::Placement{places.emplace_back(offer.size + 5)});
        };
        const auto handle = [&](const Delivery& delivery, Bytes payload) {
            EXPECT(delivery.placed() && payload.data() == places[handled].data());
            EXPECT(payload.size() == size && matches(payload, handled));
            EXPECT(places[handled++][size] == std::byte{0});
        };
        me.worker.on(large, handle, {.place = place});
        me.start();

        std::deque<std::vector<std::byte>> sources;
        weft::Counter ended;
        for (std::uint32_t i = 0; i < count; ++i) {
            me.worker.send(me.next, large, sources.emplace_back(pattern(size, i)), {i, ended});
        }
        me.runtime.close();
        EXPECT(handled == count && ended.successes() == count && ended.errors() == 0);
        const weft::Statistics counts = me.worker.statistics();
        EXPECT(counts.large_sent == count && counts.large_handled == count);
        EXPECT((counts.reads != 0) == me.runtime.provider().rma);
        EXPECT(rma || !me.runtime.provider().rma);
    });
}

TEST_CASE("a placement callback runs after the handlers of earlier small messages") {
    run_job({}, [](Member& me) {
        constexpr weft::Message<std::size_t> announce{2};
        std::vector<std::byte> room;
        int handled = 0;
        me.worker.on(announce, [&](Peer /*source*/, std::size_t bytes) { room = std::vector<std::byte>(bytes); });
        me.worker.on(large, [&](Peer /*source*/, Bytes payload) { EXPECT(matches(payload, 1) && ++handled != 0); },
                     {.place = [&](const weft::Offer& /*offer*/) { return weft::Placement{room}; }});
        me.start();
        const auto source = pattern(size * 5, 1);
        weft::Counter ended;
        for (std::size_t i = 1; i <= 5; ++i) {
            me.worker.send(me.next, announce, size * i);
            me.worker.send(me.next, large, Bytes(source).first(size * i), {.completion = ended});
        }
        me.runtime.close();
        EXPECT_EQ(handled, 5);
    });
}

TEST_CASE("a rejected message fails its send with the reason, and the next one arrives") {
    run_job({.settings = {.allocation_limit = size}}, [](Member& me) {
        constexpr weft::Message<Bytes> declined{2};
        Streams streams(me, cycle({size, 8}));
        me.worker.on(declined, [](Peer /*source*/, Bytes /*payload*/) { EXPECT(false); },
                     {.place = [](const weft::Offer& /*offer*/) { return std::nullopt; }});
        me.start();
        const auto too_large = pattern(size + 1, 0);
        EXPECT_ERROR(me.worker.send(me.next, declined, too_large), "placement callback did not take it");
        streams.send(me.next, 2);
        EXPECT_ERROR(me.worker.send(me.next, Streams::message, too_large), "WEFT_ALLOCATION_LIMIT");
        streams.send(me.next, 2);
        me.runtime.close();
        EXPECT_EQ(streams.total(), 4);
    });
}

TEST_CASE("large messages from several senders take turns under the allocation limit") {
    run_job({.ranks = 4, .settings = {.allocation_limit = size}}, [](Member& me) {
        Streams streams(me, cycle({size, 5, size / 2}));
        me.start();
        if (me.rank != 0) streams.send(weft::Rank(0), 12);
        me.runtime.close();
        EXPECT_EQ(streams.total(), me.rank == 0 ? 36 : 0);
    });
}

TEST_CASE("a large payload with no completion is the caller's again when the call returns") {
    run_job({}, [](Member& me) {
        constexpr weft::Message<void> ask{2};
        std::uint64_t handled = 0;
        me.worker.on(large, [&](Peer /*source*/, Bytes payload) {
            EXPECT(payload.size() == size && matches(payload, 7));
            ++handled;
        });
        me.worker.on(ask, [&](Peer source) { me.worker.send(source, large, pattern(size, 7)); });
        me.start();
        me.worker.send(me.next, large, pattern(size, 7));
        me.until([&] { return me.worker.try_send(me.next, large, pattern(size, 7)).done(); });
        me.worker.send(me.next, ask);
        me.runtime.close();
        EXPECT_EQ(handled, 3);
        EXPECT_EQ(me.worker.statistics().backlog_bytes, 0);
    });
}

TEST_CASE("a payload too large to copy is refused with the remedy") {
    run_job({.ranks = 1, .settings = {.backlog = 65536}}, [](Member& me) {
        const weft::Status status = me.worker.try_send(me.next, large, pattern(size, 0));
        EXPECT(status.code() == Code::backlog_full);
        EXPECT_CONTAINS(status.message(), "Give the operation a completion");
        me.runtime.close();
    });
}

TEST_CASE("a request, a counter and a callback each hear once of every accepted send") {
    const std::size_t bytes = GENERATE(std::size_t{8}, size);
    run_job({}, [&](Member& me) {
        me.worker.on(large, [](Peer /*source*/, Bytes payload) { EXPECT(matches(payload, 3)); });
        me.start();
        const auto source = pattern(bytes, 3);
        weft::Request request;
        weft::Counter counter;
        int callbacks = 0;
        const auto callback = [&](const weft::Status& status) { callbacks += status.done() ? 1 : 1000; };
        for (int round = 1; round <= 20; ++round) {
            me.worker.send(me.next, large, source, {.completion = request});
            me.worker.send(me.next, large, source, {.completion = counter});
            me.worker.send(me.next, large, source, {.completion = callback});
            if (round % 2 == 0) {
                EXPECT(me.worker.wait(request, patience).done());
            } else {
                while (me.worker.test(request).pending()) std::this_thread::yield();
            }
            EXPECT(me.worker.wait(counter, static_cast<std::uint64_t>(round), patience));
        }
        EXPECT(me.worker.try_send(weft::Rank(9), large, source, {.completion = counter}).failed());
        me.runtime.close();
        EXPECT(request.status().done() && counter.successes() == 20 && counter.errors() == 0 && callbacks == 20);
    });
}

TEST_CASE("a request, a counter and a callback each hear of a failure") {
    run_job({.settings = {.allocation_limit = 0}}, [](Member& me) {
        me.worker.on(large, [](Peer /*source*/, Bytes /*payload*/) { EXPECT(false); });
        me.start();
        const auto source = pattern(size, 0);
        weft::Request request;
        weft::Counter counter;
        weft::Status heard;
        me.worker.send(me.next, large, source, {.completion = request});
        me.worker.send(me.next, large, source, {.completion = counter});
        me.worker.send(me.next, large, source, {.completion = [&](const weft::Status& status) { heard = status; }});
        me.runtime.close();
        EXPECT(request.status().code() == Code::rejected && heard.code() == Code::rejected);
        EXPECT(counter.successes() == 0 && counter.errors() == 1);
    });
}

TEST_CASE("a wait can time out while its send stays pending, and a request may be dropped") {
    run_job({}, [](Member& me) {
        const auto source = pattern(size, 0);
        weft::Request request;
        if (me.rank == 0) {
            me.worker.send(me.next, large, source, {.completion = request});
            EXPECT(me.worker.wait(request, 20ms).pending());
            EXPECT_ERROR(me.worker.send(me.next, large, source, {.completion = request}), "has not ended");
            weft::Request dropped;
            me.worker.send(me.next, large, source, {.completion = dropped});
        }
        me.meet();
        int handled = 0;
        me.worker.on(large, [&](Peer /*source*/, Bytes /*payload*/) { ++handled; });
        me.start();
        EXPECT(me.worker.wait(request, patience).done());
        me.runtime.close();
        EXPECT_EQ(handled, me.rank == 1 ? 2 : 0);
    });
}

TEST_CASE("a callback never runs inside the call that posted its send, and may send again") {
    run_job({.mode = target().mode == Mode::handlers ? Mode::manual : target().mode}, [](Member& me) {
        constexpr weft::Message<int> number{2};
        int handled = 0;
        int sent = 0;
        bool in_send = false;
        me.worker.on(number, [&](Peer /*source*/, int value) { EXPECT_EQ(value, handled++); });
        weft::Callback again = [&](const weft::Status& /*status*/) {
            EXPECT(!std::exchange(in_send, true));
            if (sent < 100) me.worker.send(me.next, number, sent++, {.completion = again});
            in_send = false;
        };
        again({});
        me.runtime.close();
        EXPECT_EQ(handled, 100);
    });
}

}  // namespace test::large_messages
