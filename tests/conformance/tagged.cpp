#include "support/steps.hpp"

#include <algorithm>
#include <array>
#include <deque>

namespace test::tagged {

using weft::Bytes;
using weft::Envelope;
using weft::Match;
using weft::Peer;
using weft::Rank;
using weft::Tag;

namespace {

constexpr Match anything{.ignore = UINT64_MAX};
constexpr std::size_t large = 70'000;

void messages_match_in_the_order_sent_whatever_their_sizes(Member& me) {
    constexpr std::uint32_t count = 40;
    const std::array<std::size_t, 5> sizes{large, 8, me.worker.eager_limit(me.next) + 1, 0, 300};
    std::vector<Memory> rooms(count, Memory(large));
    std::vector<Envelope> envelopes(count);
    weft::Counter ended;
    const auto post = [&](std::uint32_t i) {
        me.worker.post_receive({me.next, Tag{4}}, rooms[i], {&envelopes[i], ended});
    };

    for (std::uint32_t i = 0; i < count / 2; ++i) post(i);
    me.worker.barrier();
    std::deque<Memory> sources;
    for (std::uint32_t i = 0; i < count; ++i) {
        me.worker.send(me.next, Tag{4}, sources.emplace_back(pattern(sizes[i % sizes.size()], i)), {i, ended});
    }
    me.worker.quiesce();
    const weft::Statistics counts = me.worker.statistics();
    EXPECT(counts.tagged_sent == count && counts.tagged_received == count / 2 && counts.tagged_held == count / 2);

    for (std::uint32_t i = count / 2; i < count; ++i) post(i);
    await_successes(me, ended, 2UL * count);
    for (std::uint32_t i = 0; i < count; ++i) {
        EXPECT(envelopes[i].immediate == i && same(Bytes(rooms[i]).first(envelopes[i].size), sources[i]));
    }
    EXPECT(me.worker.statistics().tagged_held == 0 && me.worker.statistics().tagged_held_bytes == 0);
}

void a_message_takes_the_earliest_receive_of_any_kind(Member& me) {
    const std::array<Match, 4> kinds{{{me.next, Tag{0x35}}, {{}, Tag{0x35}}, {me.next, Tag{0x3a}, 0xf}, anything}};
    std::array<std::size_t, 4> order{0, 1, 2, 3};
    for (bool more = true; more; more = std::next_permutation(order.begin(), order.end())) {
        std::array<Envelope, 4> envelopes;
        weft::Counter received;
        for (std::size_t i = 0; i < 4; ++i) me.worker.post_receive(kinds[order[i]], {}, {&envelopes[i], received});
        me.worker.barrier();
        for (std::uint32_t i = 0; i < 4; ++i) me.worker.send(me.next, Tag{0x35}, {}, {i});
        await_successes(me, received, 4);
        for (std::uint32_t i = 0; i < 4; ++i) EXPECT(envelopes[i].immediate == i && envelopes[i].tag == Tag{0x35});
    }
}

void a_receive_compares_the_source_and_every_bit_that_it_does_not_ignore(Member& me) {
    const Peer self = me.worker.self();
    for (std::uint32_t bit = 0; bit < 64; ++bit) me.worker.send(me.next, Tag{1ULL << bit}, {}, {bit});
    me.worker.send(self, Tag{UINT64_MAX}, {});
    me.worker.quiesce();

    EXPECT(!me.worker.peek({{}, Tag{0}}) && !me.worker.peek({self, Tag{1}}));
    EXPECT(!me.worker.peek({me.next, Tag{UINT64_MAX}}));
    EXPECT(me.worker.receive({self, Tag{0}, UINT64_MAX}, {}).tag == Tag{UINT64_MAX});
    EXPECT(me.worker.receive(Match{{}, Tag{0}, 0xffULL << 40U}, {}).immediate == 40U);
    EXPECT(me.worker.receive({me.next, Tag{0xffULL << 40U}, 0xffULL << 40U}, {}).immediate == 41U);
    for (std::uint32_t bit = 63; bit > 41; --bit) {
        const Envelope envelope = me.worker.receive(Match{{}, Tag{1ULL << bit}}, {});
        EXPECT(envelope.source == Peer(me.next) && envelope.immediate == bit);
    }
    for (std::uint32_t bit = 0; bit < 40; ++bit) EXPECT(me.worker.receive(anything, {}).immediate == bit);
    EXPECT(!me.worker.peek(anything));
}

void peek_leaves_a_message_and_claim_keeps_it_from_all_other_receives(Member& me) {
    for (const std::size_t size : {std::size_t{100}, std::size_t{30'000}, large}) {
        const std::array<Memory, 3> sources{pattern(size, 0), pattern(size, 1), pattern(size, 2)};
        weft::Counter sent;
        for (std::uint32_t i = 0; i < 3; ++i) me.worker.send(me.next, Tag{7}, sources[i], {i, sent});
        me.worker.quiesce();
        for (int again = 0; again < 2; ++again) {
            const Envelope seen = me.worker.peek(anything).value();
            EXPECT(seen.source == Peer(me.next) && seen.tag == Tag{7} && seen.size == size && seen.immediate == 0U);
        }
        EXPECT(!me.worker.claim({{}, Tag{8}}));
        const weft::Claim first = me.worker.claim(anything).value();
        const weft::Claim second = me.worker.claim({me.next, Tag{7}}).value();
        EXPECT(first.envelope.immediate == 0U && second.envelope.immediate == 1U && second.envelope.size == size);

        Memory room(size);
        EXPECT(me.worker.receive(anything, room).immediate == 2U && matches(room, 2));
        EXPECT(!me.worker.peek(anything));
        weft::Request received;
        me.worker.post_receive(second, room, {.completion = received});
        EXPECT(outcome(me, received) == "done" && matches(room, 1));
        EXPECT(me.worker.receive(first, room).immediate == 0U && matches(room, 0));

        EXPECT_ERROR(me.worker.receive(first, room), "invalid_argument: ");
        EXPECT_ERROR(me.worker.discard(second), "invalid_argument: ");
        await_successes(me, sent, 3);
        me.worker.barrier();
    }
}

void a_receive_can_be_cancelled_until_it_has_matched(Member& me) {
    Memory room(8);
    weft::Request cancelled;
    weft::Request kept;
    for (const Match& match : {Match{me.next, Tag{1}}, Match{{}, Tag{1}}, anything}) {
        const weft::Ticket ticket = me.worker.post_receive(match, room, {.completion = cancelled});
        EXPECT(me.worker.cancel(ticket));
        EXPECT_CONTAINS(outcome(me, cancelled), "cancelled");

        const weft::Ticket later = me.worker.post_receive(match, {}, {.completion = kept});
        EXPECT(!me.worker.cancel(ticket) && !me.worker.cancel(weft::Ticket{}));
        me.worker.barrier();
        me.worker.send(me.next, Tag{1}, pattern(8, 0));
        me.worker.quiesce();
        EXPECT(!me.worker.cancel(later));
        EXPECT_CONTAINS(outcome(me, kept), "truncated: ");
        EXPECT(room == Memory(8));
    }
}

void a_truncation_gives_both_lengths_and_spares_the_next_message(Member& me) {
    me.worker.send(me.next, Tag{1}, pattern(777, 1));
    me.worker.send(me.next, Tag{1}, pattern(123, 2));
    Memory room(123);
    const std::string error = error_of([&] { me.worker.receive(anything, room); });
    for (const char* const part : {"truncated: ", "777", "123"}) EXPECT_CONTAINS(error, part);
    EXPECT(matches(room, 1));
    EXPECT(me.worker.receive(anything, room).size == 123 && matches(room, 2));
}

void a_handler_may_send_peek_claim_and_post_but_not_wait(Member& me) {
    constexpr std::size_t size = 3000;
    Memory room(size);
    weft::Request received;
    in_handler(me, [&] {
        me.worker.send(me.next, Tag{1}, pattern(size, 1));
        EXPECT(me.worker.try_send(me.next, Tag{2}, pattern(size, 2)).accepted());
        EXPECT_ERROR(me.worker.receive(anything, room), "wait_in_handler: ");
    });
    me.until([&] { return me.worker.peek({{}, Tag{2}}).has_value(); });
    in_handler(me, [&] {
        me.worker.discard(me.worker.claim(anything).value());
        me.worker.post_receive(anything, room, {.completion = received});
    });
    EXPECT(outcome(me, received) == "done" && matches(room, 2));
}

void a_receive_that_throws_an_error_of_the_worker_has_taken_nothing(Member& me) {
    Memory room(8);
    me.worker.send(me.worker.self(), weft::Message<void>{77});
    EXPECT_ERROR(me.worker.receive(anything, room), "unknown_handler: ");
    me.worker.barrier();
    me.worker.send(me.next, Tag{1}, pattern(8, 1));
    me.worker.quiesce();
    EXPECT(room == Memory(8) && me.worker.peek(anything));
    EXPECT(me.worker.receive(anything, room).size == 8 && matches(room, 1));
}

void a_region_that_an_exception_destroys_cancels_the_receives_that_name_it(Member& me) {
    Memory room(8);
    weft::Request received;
    const auto post_and_throw = [&] {
        const weft::Region region = me.worker.register_memory(room);
        me.worker.post_receive(anything, room, {.completion = received, .region = &region});
        throw weft::Error(weft::Code::rejected, "unwinding");
    };
    EXPECT_ERROR(post_and_throw(), "unwinding");
    EXPECT_CONTAINS(outcome(me, received), "cancelled");
    me.worker.send(me.worker.self(), Tag{1}, pattern(8, 1));
    me.until([&] { return me.worker.peek(anything).has_value(); });
    me.worker.discard(me.worker.claim(anything).value());
    EXPECT(room == Memory(8));
}

void wrong_arguments_are_refused(Member& me) {
    Memory room(8);
    weft::Counter never;
    const std::array<weft::Buffer, 1> buffers{{{room}}};
    EXPECT_ERROR(me.worker.post_receive(anything, room, {}), "invalid_argument: ");
    EXPECT_ERROR(me.worker.receive(anything, room, {.completion = never}), "use post_receive()");
    EXPECT_ERROR(me.worker.post_receive({Rank(2), Tag{1}}, room, {.completion = never}), "out of range");
    EXPECT_ERROR(me.worker.send(Rank(2), Tag{1}, room, {.completion = never}), "out of range");
    EXPECT_ERROR(me.worker.send(me.next, Tag{1}, room, {.buffers = buffers}), "invalid_argument: ");
    EXPECT_ERROR(me.worker.discard(weft::Claim{}), "invalid_argument: ");
    me.worker.quiesce();
    EXPECT(never.successes() + never.errors() == 0 && !me.worker.peek(anything));
}

void flush_and_quiesce_do_not_wait_for_a_receive(Member& me) {
    const Memory source = pattern(large, 1);
    weft::Request sent;
    me.worker.send(me.next, Tag{1}, source, {.completion = sent});
    me.worker.send(me.next, Tag{2}, Bytes(source).first(64 * kibibyte));
    EXPECT(me.worker.flush(patience));
    me.worker.quiesce();
    EXPECT(sent.status().pending());
    me.worker.barrier();
    for (int i = 0; i < 2; ++i) me.worker.discard(me.worker.claim(anything).value());
    EXPECT_EQ(outcome(me, sent), "done");
}

// The best of several tries, since the machine may be busy.
std::chrono::nanoseconds time_to_match(Member& me) {
    constexpr Tag tag{UINT64_MAX};
    constexpr std::uint64_t count = 200;
    auto best = std::chrono::nanoseconds::max();
    for (int round = 0; round < 10; ++round) {
        weft::Counter received;
        const auto start = std::chrono::steady_clock::now();
        for (std::uint64_t i = 0; i < count; ++i) me.worker.post_receive({me.next, tag}, {}, {.completion = received});
        for (std::uint64_t i = 0; i < count; ++i) me.worker.send(me.next, tag, {});
        await_successes(me, received, count);
        best = std::min<std::chrono::nanoseconds>(best, std::chrono::steady_clock::now() - start);
    }
    return best;
}

}  // namespace

TEST_CASE("tagged messages match by source, tag and order, and can be peeked at, claimed, cancelled and truncated") {
    run_steps(
        2, some_variants(),
        {messages_match_in_the_order_sent_whatever_their_sizes, a_message_takes_the_earliest_receive_of_any_kind,
         a_receive_compares_the_source_and_every_bit_that_it_does_not_ignore,
         peek_leaves_a_message_and_claim_keeps_it_from_all_other_receives,
         a_receive_can_be_cancelled_until_it_has_matched, a_truncation_gives_both_lengths_and_spares_the_next_message,
         a_handler_may_send_peek_claim_and_post_but_not_wait,
         a_receive_that_throws_an_error_of_the_worker_has_taken_nothing,
         a_region_that_an_exception_destroys_cancels_the_receives_that_name_it, wrong_arguments_are_refused,
         flush_and_quiesce_do_not_wait_for_a_receive});
}

TEST_CASE("an exact tag matches as fast with 100,000 receives posted, and each of them gets its message") {
    run_job({.ranks = 1}, [](Member& me) {
        constexpr std::uint64_t count = 100'000;
        me.start();
        const auto alone = time_to_match(me);
        std::vector<std::uint64_t> values(count);
        weft::Counter received;
        for (std::uint64_t i = 0; i < count; ++i) {
            const Match match{i % 2 == 0 ? std::optional<Peer>(me.next) : std::nullopt, Tag{i << 32U}};
            me.worker.post_receive(match, std::as_writable_bytes(std::span(&values[i], 1)), {.completion = received});
        }
        // Walking the posted receives would take 20 million steps.
        EXPECT(time_to_match(me) < 10 * alone + 10ms);

        for (std::uint64_t i = count; i-- != 0;)
            me.worker.send(me.next, Tag{i << 32U}, std::as_bytes(std::span(&i, 1)));
        await_successes(me, received, count);
        for (std::uint64_t i = 0; i < count; ++i) EXPECT_EQ(values[i], i);
        me.runtime.close();
    });
}

}  // namespace test::tagged
