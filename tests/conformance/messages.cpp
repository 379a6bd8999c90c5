#include "support/streams.hpp"

#include <array>
#include <numeric>
#include <string>

namespace test::messages {

using weft::Bytes;
using weft::Delivery;
using weft::Peer;
using weft::Rank;

TEST_CASE("every length from 0 to 257 arrives whole, aligned and in order") {
    run_job({}, [](Member& me) {
        Streams streams(me, [](std::uint64_t number) { return number / 3; });  // three of each, to make runs
        me.start();
        streams.send(me.next, 3 * 258UL);
        me.runtime.close();
        EXPECT_EQ(streams.total(), 3 * 258);
    });
}

TEST_CASE("messages of mixed sizes from every rank to every rank, itself too, keep their order") {
    run_job({.ranks = GENERATE(1U, 3U)}, [](Member& me) {
        const std::size_t eager = me.worker.eager_limit(me.next);
        Streams streams(me, cycle({8, eager, eager + 1, 0, 1, eager - 1, 100'000, 8, 8, 70'001, 3, 1'200'003}));
        me.start();
        for (int round = 0; round < 36; ++round) {
            for (std::uint32_t to = 0; to < me.size; ++to) streams.send(Rank(to));
        }
        me.runtime.close();
        for (std::uint32_t from = 0; from < me.size; ++from) EXPECT_EQ(streams.from(from), 36);
    });
}

TEST_CASE("an empty message for handler 0 arrives after a run of other messages") {
    const bool has_payload_type = GENERATE(false, true);
    run_job({}, [&](Member& me) {
        constexpr weft::Message<Bytes> empty{0};
        constexpr weft::Message<std::uint64_t> number{1};
        std::string log;
        me.worker.on(empty, [&](Peer /*source*/, Bytes payload) { log += payload.empty() ? '.' : '?'; });
        me.worker.on(number, [&](Peer /*source*/, std::uint64_t value) { log += std::to_string(value); });
        me.start();
        for (std::uint64_t value = 1; value <= 3; ++value) me.worker.send(me.next, number, value);
        me.worker.flush();
        for (int count = 0; count < 3; ++count) {
            has_payload_type ? me.worker.send(me.next, empty, Bytes())
                             : me.worker.send(me.next, weft::Message<void>{empty.id});
        }
        me.runtime.close();
        EXPECT_EQ(log, "123...");
    });
}

TEST_CASE("typed payloads, arrays and empty messages reach their handlers") {
    struct Odd {
        std::array<char, 5> text;
    };
    struct alignas(64) Wide {
        std::uint64_t value;
    };
    using Huge = std::array<std::uint32_t, 10'000>;
    run_job({}, [](Member& me) {
        constexpr weft::Message<Odd> odd{0};
        constexpr weft::Message<Wide> wide{1};
        constexpr weft::Message<std::span<const double>> reals{2};
        constexpr weft::Message<Huge> huge{3};
        constexpr weft::Message<void> nothing{65535};
        std::string log;
        me.worker.on(odd, [&](Peer /*source*/, Odd value) { log.append(value.text.data(), 5); });
        me.worker.on(wide, [&](Peer /*source*/, const Wide& value) {
            EXPECT(is_aligned(&value, 64));
            log += std::to_string(value.value);
        });
        me.worker.on(reals, [&](Peer /*source*/, std::span<const double> values) {
            log += '=' + std::to_string(static_cast<int>(std::accumulate(values.begin(), values.end(), 0.0)));
        });
        me.worker.on(huge, [&](Peer /*source*/, const Huge& value) { log += '#' + std::to_string(value.back()); });
        me.worker.on(nothing, [&, owned = std::make_unique<char>('.')](Peer source) {
            EXPECT(source == Peer(me.next));
            log += *owned;
        });
        me.start();

        for (int i = 0; i < 3; ++i) me.worker.send(me.next, odd, {{'o', 'd', 'd', '-', static_cast<char>('a' + i)}});
        for (std::uint64_t i = 7; i < 10; ++i) me.worker.send(me.next, wide, {i});
        me.worker.send(me.next, reals, std::vector{1.5, 2.5, 38.0});
        me.worker.send(me.next, reals, {});
        Huge values{};
        values.back() = 99;
        me.worker.send(me.next, huge, values);
        for (int i = 0; i < 3; ++i) me.worker.send(me.next, nothing);
        me.runtime.close();
        EXPECT_EQ(log, "odd-aodd-bodd-c789=42=0#99...");
    });
}

TEST_CASE("an immediate travels with a message of any size, and is absent when none was given") {
    run_job({}, [](Member& me) {
        constexpr weft::Message<Bytes> message{1};
        const std::size_t eager = me.worker.eager_limit(me.next);
        const std::array<std::size_t, 4> sizes{0, 13, eager, eager + 1};
        const std::array<std::optional<std::uint32_t>, 4> immediates{0U, std::nullopt, 0xffffffffU, 7U};
        std::size_t count = 0;
        me.worker.on(message, [&](const Delivery& delivery, Bytes payload) {
            EXPECT(delivery.immediate() == immediates[count % 4]);
            EXPECT_EQ(payload.size(), sizes[count / 4]);
            EXPECT(matches(payload, count++));
        });
        me.start();
        for (std::size_t i = 0; i < 16; ++i) {
            me.worker.send(me.next, message, pattern(sizes[i / 4], i), {.immediate = immediates[i % 4]});
        }
        me.runtime.close();
        EXPECT_EQ(count, 16);
    });
}

TEST_CASE("a gather send arrives as one payload, whatever its size and number of parts") {
    run_job({}, [](Member& me) {
        constexpr weft::Message<Bytes> message{1};
        const std::vector<std::vector<std::size_t>> layouts{
            {}, {0}, {3, 0, 5, 1}, {17, 200'000}, {40'000, 0, 1, 40'000, 9}, std::vector<std::size_t>(300, 333)};
        std::size_t count = 0;
        me.worker.on(message, [&](Peer /*source*/, Bytes payload) {
            EXPECT_EQ(payload.size(), std::accumulate(layouts[count].begin(), layouts[count].end(), std::size_t{0}));
            EXPECT(matches(payload, count++));
        });
        me.start();
        for (std::size_t key = 0; key < layouts.size(); ++key) {
            const auto whole = pattern(std::accumulate(layouts[key].begin(), layouts[key].end(), std::size_t{0}), key);
            std::vector<std::vector<std::byte>> pieces;
            Bytes rest = whole;
            for (const std::size_t size : layouts[key]) {
                pieces.emplace_back(rest.first(size).begin(), rest.first(size).end());
                rest = rest.subspan(size);
            }
            me.worker.send(me.next, message, std::vector<Bytes>(pieces.begin(), pieces.end()));
        }
        me.runtime.close();
        EXPECT_EQ(count, layouts.size());
    });
}

TEST_CASE("a burst shares frames, unless packing is off") {
    const bool aggregate = GENERATE(true, false);
    run_job({.settings = {.aggregate = aggregate}}, [&](Member& me) {
        constexpr weft::Message<std::uint64_t> number{1};
        constexpr std::uint64_t count = 5000;
        std::uint64_t next = 0;
        me.worker.on(number, [&](Peer /*source*/, std::uint64_t value) { EXPECT_EQ(value, next++); });
        me.start();
        for (std::uint64_t value = 0; value < count; ++value) me.worker.send(me.next, number, value);
        me.runtime.close();

        const weft::Statistics counts = me.worker.statistics();
        EXPECT_EQ(counts.messages_sent, count);
        EXPECT_EQ(counts.messages_handled, count);
        EXPECT_EQ(counts.bytes_sent, 8 * count);
        EXPECT_EQ(counts.bytes_handled, 8 * count);
        // A progress thread ends the burst whenever this one is off its CPU for a moment.
        const bool alone = target().mode == Mode::manual || target().mode == Mode::epoll;
        if (aggregate && alone) EXPECT(counts.frames_sent < 30);
        if (!aggregate) EXPECT(counts.frames_sent >= count);
    });
}

TEST_CASE("a lone message leaves at once, and push sends those behind it") {
    run_job({.mode = Mode::manual}, [](Member& me) {
        Streams streams(me, cycle({8}));
        me.worker.barrier();  // connects
        if (me.rank == 0) {
            me.worker.progress();
            const weft::Statistics before = me.worker.statistics();
            const auto posted = [&] {
                const weft::Statistics now = me.worker.statistics();
                return now.frames_sent + now.retries - before.frames_sent - before.retries;
            };
            streams.send(me.next);
            EXPECT_EQ(posted(), 1);
            streams.send(me.next, 10);
            EXPECT_EQ(posted(), 1);
            me.worker.push();
            EXPECT(posted() >= 2);
        }
        me.runtime.close();
        EXPECT_EQ(streams.total(), me.rank == 1 ? 11 : 0);
    });
}

TEST_CASE("messages that come before their handler is registered wait for the first progress") {
    run_job({}, [](Member& me) {
        constexpr weft::Message<int> early{1};
        int sum = 0;
        if (me.rank == 0) {
            for (int value = 1; value <= 10; ++value) me.worker.send(me.next, early, value);
            me.worker.push();
        }
        me.meet();
        me.worker.on(early, [&](Peer /*source*/, int value) { sum += value; });
        me.start();
        me.runtime.close();
        EXPECT_EQ(sum, me.rank == 1 ? 55 : 0);
    });
}

TEST_CASE("handlers never nest, even when they send to their own worker") {
    run_job({}, [](Member& me) {
        constexpr weft::Message<int> hop{1};
        int depth = 0;
        int calls = 0;
        me.worker.on(hop, [&](Peer /*source*/, int left) {
            EXPECT_EQ(++depth, 1);
            ++calls;
            if (left != 0) me.worker.send(left % 2 == 0 ? me.worker.self() : Peer(me.next), hop, left - 1);
            me.worker.push();
            --depth;
        });
        me.start();
        me.worker.send(me.worker.self(), hop, 199);
        me.runtime.close();
        EXPECT_EQ(calls, 200);
    });
}

}  // namespace test::messages
