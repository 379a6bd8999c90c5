#include "support/steps.hpp"

namespace test::tag_budget {

using weft::Bytes;
using weft::Match;
using weft::Peer;
using weft::Rank;
using weft::Tag;

namespace {

constexpr Match anything{.ignore = UINT64_MAX};
constexpr std::size_t budget = 64 * kibibyte;
constexpr std::size_t size = 200;
constexpr std::size_t cost = size + 320;

// Rank 0 sends until rank 1 has refused it more room. Returns how many were accepted.
std::uint64_t fill_the_budget(Member& me) {
    std::uint64_t sent = 0;
    for (bool full = false; !full;) {
        const std::uint64_t before = sent;
        while (me.rank == 0 && me.worker.try_send(Rank(1), Tag{sent}, pattern(size, sent)).accepted()) {
            EXPECT(++sent * size <= 2 * budget);
        }
        const bool moved = me.rank == 0 ? sent != before : me.worker.statistics().tagged_budget_full == 0;
        full = me.worker.sum(moved ? 1 : 0) == 0;
    }
    return me.worker.sum(sent);
}

void other_traffic_goes_on(Member& me) {
    constexpr weft::Message<Bytes> note{1};
    constexpr weft::Call<int, int> twice{2};
    int notes = 0;
    const Handling noting(me, note, [&](Peer /*source*/, Bytes payload) { notes += matches(payload, 1) ? 1 : 0; });
    const Handling answering(me, twice, [](Peer /*source*/, int value) { return 2 * value; });
    const Window window(me, 8);

    for (int i = 0; i < 500; ++i) me.worker.send(me.next, note, pattern(i % 100 == 0 ? 100'000 : size, 1));
    EXPECT_EQ(me.worker.call(me.next, twice, 21), 42);
    Memory room(8);
    me.worker.get(window.next, 0, room);
    EXPECT(matches(room, me.next.value()));
    std::vector<int> values(50'000, 1);
    me.worker.allreduce(weft::Reduce::sum, values, values);
    EXPECT(values == std::vector<int>(50'000, 2));
    me.until([&] { return notes == 500; });
    me.worker.barrier();
}

void a_full_budget_slows_only_tagged_senders(Member& me) {
    const auto start = std::chrono::steady_clock::now();
    const std::uint64_t accepted = fill_the_budget(me);
    // A handler cannot wait for room, so its messages queue at the sender.
    constexpr std::uint64_t queued = 20;
    const auto send_more = [&](std::uint64_t from, std::uint64_t to) {
        for (std::uint64_t i = accepted + from; i < accepted + to; ++i)
            me.worker.send(Rank(1), Tag{i}, pattern(size, i));
    };
    if (me.rank == 0) in_handler(me, [&] { send_more(0, queued); });
    other_traffic_goes_on(me);

    const weft::Statistics counts = me.worker.statistics();
    constexpr std::uint64_t more = 2000;
    if (me.rank == 0) {
        EXPECT(counts.tagged_waits != 0 && counts.tagged_budget_full == 0);
        send_more(queued, more);
        return;
    }
    // The budget grows if its worker waits for two ticks while a sender is blocked, as it may on a slow machine.
    const bool may_have_grown = std::chrono::steady_clock::now() - start > 50ms;
    const std::size_t limit = may_have_grown ? 16 * budget : budget;
    EXPECT(counts.tagged_held == accepted || (may_have_grown && counts.tagged_held > accepted));
    EXPECT_EQ(counts.tagged_waits, 0);
    EXPECT_EQ(counts.tagged_held_bytes, counts.tagged_held * cost);
    // A quarter is the sender's own, and the rest is from the pool.
    EXPECT(counts.tagged_held_bytes > budget / 2 && counts.tagged_held_bytes <= limit);

    // Another sender still has its own share.
    Memory room(size);
    me.worker.send(me.worker.self(), Tag{1}, pattern(size, 1));
    EXPECT(me.worker.receive({me.worker.self(), Tag{1}}, room).size == size && matches(room, 1));

    for (std::uint64_t i = 0; i < accepted + more; ++i) {
        EXPECT(me.worker.receive(anything, room).tag == Tag{i} && matches(room, i));
        EXPECT(me.worker.statistics().tagged_held_bytes <= limit);
    }
    EXPECT_EQ(me.worker.statistics().tagged_held_bytes, 0);
}

void messages_of_any_size_pass_in_order(Member& me) {
    std::vector<std::size_t> sizes{0};
    for (std::size_t bytes = 16; bytes <= 2 * budget; bytes *= 2) sizes.insert(sizes.end(), {bytes, bytes + 1, 8});
    for (std::size_t bytes = 100; bytes < 1500; bytes += 50) sizes.push_back(bytes);
    Memory room(2 * budget + 1);
    for (const std::size_t bytes : sizes) {
        if (me.rank == 0) me.worker.send(Rank(1), Tag{bytes}, pattern(bytes, bytes));
        if (me.rank == 0) continue;
        const weft::Envelope envelope = me.worker.receive(anything, room);
        EXPECT(envelope.tag == Tag{bytes} && envelope.size == bytes && matches(Bytes(room).first(bytes), bytes));
    }
}

void both_ranks_send_megabytes_before_either_receives(Member& me) {
    const auto size_of = [](std::uint64_t i) { return i % 50 == 0 ? 64 * kibibyte : kibibyte; };
    constexpr std::uint64_t count = 3000;
    for (std::uint64_t i = 0; i < count; ++i) me.worker.send(me.next, Tag{i}, pattern(size_of(i), i));
    Memory room(64 * kibibyte);
    for (std::uint64_t i = count; i-- != 0;) {
        EXPECT_EQ(me.worker.receive({me.next, Tag{i}}, room).size, size_of(i));
        EXPECT(matches(Bytes(room).first(size_of(i)), i));
    }
    EXPECT_EQ(me.worker.statistics().tagged_budget_full, 0);
}

}  // namespace

TEST_CASE("a full tag budget slows tagged senders and shows in the counters, but blocks nothing else") {
    run_steps(2, {{"a budget of 64 KiB", {.tag_budget = budget}}},
              {a_full_budget_slows_only_tagged_senders, messages_of_any_size_pass_in_order});
}

TEST_CASE("tagged messages of any size pass through the smallest budget") {
    run_steps(2, {{"a budget of 4 KiB", {.tag_budget = 4 * kibibyte}}}, {messages_of_any_size_pass_in_order});
}

TEST_CASE("the default budget holds megabytes, and closing reports what is left and cancels posted receives") {
    run_job({}, [](Member& me) {
        me.start();
        both_ranks_send_megabytes_before_either_receives(me);
        me.worker.barrier();

        const Memory source = pattern(100'000, 0);
        weft::Request sent;
        weft::Request received;
        me.worker.post_receive(Match{{}, Tag{9}}, {}, {.completion = received});
        if (me.rank == 0) {
            me.worker.send(me.next, Tag{1}, Bytes(source).first(8));
            me.worker.send(me.next, Tag{2}, Bytes(source).first(30'000));
            me.worker.send(me.next, Tag{3}, source, {.completion = sent});
            me.runtime.close();
            EXPECT(sent.status().failed());
        } else {
            const std::string error = error_of([&] { me.runtime.close(); });
            for (const char* const part : {"unmatched: ", "3 ", "rank 0"}) EXPECT_CONTAINS(error, part);
        }
        EXPECT(received.status().code() == weft::Code::cancelled);
        me.runtime.close();
        EXPECT_ERROR(me.worker.send(me.next, Tag{1}, {}), "closed: ");
        EXPECT_ERROR(me.worker.post_receive(anything, {}, {.completion = received}), "closed: ");
    });
}

TEST_CASE("senders of messages in fragments can be further ahead together than the receiver's budget") {
    constexpr std::size_t budget = std::size_t{1} << 20U;
    run_job({.ranks = 4, .settings = {.tag_budget = budget}}, [](Member& me) {
        constexpr std::uint64_t each = 12;
        const Memory sent = pattern(40'000, 1);
        static_assert(3 * each * 40'000 > budget);
        me.start();
        for (std::uint64_t tag = 0; me.rank != 0 && tag < each; ++tag) me.worker.send(Rank(0), Tag{tag}, sent);
        me.worker.barrier();
        for (std::uint64_t count = 0; me.rank == 0 && count < 3 * each; ++count) {
            Memory received(sent.size());
            me.worker.receive(Match{{}, Tag{count / 3}}, received);
            EXPECT(received == sent);
        }
        me.runtime.close();
    });
}

TEST_CASE("a close that times out names the message that its sender still waits in, and lets that sender go") {
    run_job({.settings = {.close_timeout = 100ms, .log = weft::LogLevel::off}}, [](Member& me) {
        me.start();
        if (me.rank == 0) {
            EXPECT_ERROR(me.worker.send(me.next, Tag{4711}, pattern(100'000, 0)), "rejected: ");
        } else {
            me.until([&] { return me.worker.peek(anything).has_value(); });
            const std::string error = error_of([&] { me.runtime.close(); });
            for (const char* const part : {"timed_out: ", "tag 4711", "rank 0"}) EXPECT_CONTAINS(error, part);
        }
        me.meet();
    });
}

}  // namespace test::tag_budget
