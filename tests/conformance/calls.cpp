#include "support/steps.hpp"

#include <array>
#include <numeric>
#include <thread>

namespace test::calls {

using weft::Bytes;
using weft::Call;
using weft::Peer;

namespace {

constexpr Call<std::uint64_t, std::uint64_t> twice{1};
constexpr weft::Message<std::uint64_t> number{2};

std::uint64_t doubled(Peer /*source*/, std::uint64_t value) {
    return 2 * value;
}

template <class Argument>
concept CallableWithNothing = requires(weft::Group& group) { group.call(Peer(), Call<Argument, int>{}); };
static_assert(CallableWithNothing<void> && !CallableWithNothing<int>, "a forgotten argument must not be sent as zero");

using weft::detail::Narrows;
static_assert(Narrows<decltype([](Peer, const std::uint32_t&) {}), std::uint64_t>);
static_assert(Narrows<decltype(&doubled), double> && !Narrows<decltype(&doubled), std::uint32_t>);
static_assert(!Narrows<decltype([](Peer, auto) {}), std::uint64_t> && !Narrows<decltype([](Peer) {}), void>);

void arguments_and_results_have_any_payload_type_or_none(Member& me) {
    struct alignas(64) Wide {
        Peer caller;
        double total = 0;
    };
    constexpr Call<std::span<const double>, Wide> add{1};
    constexpr Call<void, char> ask{2};
    constexpr Call<void, void> poke{3};
    int pokes = 0;
    const Handling adding(me, add, [](Peer source, std::span<const double> values) {
        return Wide{source, std::accumulate(values.begin(), values.end(), 0.0)};
    });
    const Handling asking(me, ask, [&](Peer /*source*/) { return static_cast<char>('a' + me.rank); });
    const Handling poking(me, poke, [&](Peer /*source*/) { ++pokes; });
    EXPECT_ERROR(me.worker.on(weft::Message<void>{ask.id}, [](Peer /*source*/) {}), "already taken");

    for (const Peer peer : {Peer(me.next), me.worker.self()}) {
        for (const std::size_t count : {0UL, 3UL, 30'000UL}) {
            const Wide result = me.worker.call(peer, add, std::vector<double>(count, 0.5));
            EXPECT(result.caller == me.worker.self() && result.total == 0.5 * static_cast<double>(count));
        }
        EXPECT_EQ(me.worker.call(peer, ask) - 'a', peer.rank().value());
        me.worker.call(peer, poke);
    }
    me.worker.quiesce();
    EXPECT_EQ(pokes, 2);
}

void calls_are_handled_in_order_with_messages_and_each_gets_its_own_reply(Member& me) {
    constexpr std::uint64_t count = 6000;
    std::uint64_t handled = 0;
    const Handling counting(me, number, [&](Peer /*source*/, std::uint64_t value) { EXPECT_EQ(value, handled++); });
    const Handling answering(me, twice, [&](Peer /*source*/, std::uint64_t value) { return value + handled++; });
    std::vector<std::uint64_t> results(count);
    weft::Counter ended;
    for (std::uint64_t i = 0; i < count; i += 3) {
        me.worker.send(me.next, number, i);
        me.worker.call(me.next, twice, i + 1, {&results[i + 1], ended});
        EXPECT(persist(me, [&] {
                   return me.worker.try_call(me.next, twice, i + 2, {&results[i + 2], ended});
               }).accepted());
    }
    me.worker.quiesce();
    EXPECT_EQ(ended.successes(), count / 3 * 2);
    for (std::uint64_t i = 0; i < count; ++i) EXPECT_EQ(results[i], i % 3 == 0 ? 0 : 2 * i);
}

void a_call_that_cannot_wait_needs_a_completion_but_no_place_for_its_result(Member& me) {
    const Handling answering(me, twice, doubled);
    std::uint64_t result = 0;
    weft::Request request;
    EXPECT_CONTAINS(text_of(me.worker.try_call(me.next, twice, 1, {.result = &result})), "invalid_argument: ");
    in_handler(me, [&] {
        EXPECT_ERROR(me.worker.call(me.next, twice, 2), "wait_in_handler: ");
        me.worker.call(me.next, twice, 3, {&result, request});
    });
    EXPECT(outcome(me, request) == "done" && result == 6);
    me.worker.call(me.next, twice, 4, {.completion = request});
    EXPECT_EQ(outcome(me, request), "done");
    me.worker.call(me.next, twice, 5, {.result = &result});
    EXPECT_EQ(result, 10);
    EXPECT_ERROR(me.worker.call(weft::Rank(2), twice, 6), "out of range");
    me.worker.quiesce();
}

void quiesce_waits_for_calls_that_callbacks_make(Member& me) {
    const Handling answering(me, twice, doubled);
    std::uint64_t value = 1;
    weft::Callback again = [&](const weft::Status& status) {
        EXPECT(status.done());
        if (value < 1U << 30U) me.worker.call(me.next, twice, value, {&value, again});
    };
    in_handler(me, [&] { again({}); });
    me.worker.quiesce();
    EXPECT_EQ(value, 1U << 30U);
}

void a_handlers_exception_goes_to_the_caller(Member& me) {
    constexpr Call<Bytes, int> failing{1};
    const Handling answering(me, failing, [](Peer /*source*/, Bytes argument) {
        if (argument.size() == 1) throw std::domain_error(std::string(100'000, 'x'));
        if (argument.size() == 2) throw 2;  // NOLINT(misc-throw-by-value-catch-by-reference)
        if (!argument.empty()) throw std::domain_error("no such key");
        return 1;
    });
    for (const std::size_t size : {1UL, 2UL, 8UL, 100'000UL}) {
        int result = -1;
        const std::string error = error_of([&] { me.worker.call(me.next, failing, Memory(size), {&result}); });
        EXPECT_CONTAINS(error, "call_failed: ");
        if (size >= 8) EXPECT_CONTAINS(error, "no such key");
        EXPECT(result == -1 && me.worker.call(me.next, failing, Bytes()) == 1);
    }
    me.worker.quiesce();
}

void a_call_fails_where_the_two_ends_disagree(Member& me) {
    const Handling answering(me, twice, doubled);
    const Handling counting(me, number, [](Peer /*source*/, std::uint64_t /*value*/) { EXPECT(false); });
    const Errors errors(me);  // the receiver may hear of them too
    for (const std::size_t size : {4UL, 100'000UL}) {
        EXPECT_ERROR(me.worker.call(me.next, Call<Bytes, int>{77}, Memory(size)), "unknown_handler: ");
        EXPECT_ERROR(me.worker.call(me.next, Call<Bytes, std::uint64_t>{twice.id}, Memory(size)), "wrong_size: ");
    }
    EXPECT_ERROR(me.worker.call(me.next, Call<std::uint64_t, std::uint32_t>{twice.id}, 1), "wrong_size: ");
    EXPECT_ERROR(me.worker.call(me.next, Call<std::uint64_t, void>{twice.id}, 1), "wrong_size: ");
    const std::string error = error_of([&] { me.worker.call(me.next, Call<std::uint64_t, void>{number.id}, 1); });
    if (!error.starts_with("unknown_handler: ")) EXPECT_CONTAINS(error, "wrong_size: ");
    EXPECT_EQ(me.worker.call(me.next, twice, 4), 8);
    me.worker.quiesce();
}

void a_large_argument_goes_where_the_placement_callback_says(Member& me) {
    constexpr Call<Bytes, bool> check{1};
    Memory room(100'000);
    const auto place = [&](const weft::Offer& offer) {
        return offer.size <= room.size() ? std::optional(weft::Placement{room}) : std::nullopt;
    };
    const Handling answering(
        me, check, [&](Peer /*source*/, Bytes argument) { return argument.data() == room.data() && matches(room, 3); },
        {.place = place});
    EXPECT_ERROR(me.worker.call(me.next, check, pattern(room.size() + 1, 3)), "rejected: ");
    EXPECT(me.worker.call(me.next, check, pattern(room.size(), 3)));
    me.worker.quiesce();
}

// The handler uses up its credit and its backlog with messages to the caller, and only then replies.
void a_reply_overtakes_a_flood(Member& me) {
    constexpr weft::Message<Bytes> flood{2};
    const Memory payload(400);
    std::uint64_t handled = 0;
    const Handling counting(me, flood, [&](Peer /*source*/, Bytes /*payload*/) { ++handled; });
    const Handling answering(me, twice, [&](Peer source, std::uint64_t /*value*/) {
        std::uint64_t accepted = 0;
        while (me.worker.try_send(source, flood, payload).accepted()) ++accepted;
        return accepted;
    });
    std::uint64_t sent = 0;
    std::uint64_t handled_first = 0;
    const auto replied = [&](const weft::Status& /*status*/) { handled_first = handled; };
    if (me.rank == 0) me.worker.call(me.next, twice, 0, {&sent, replied});
    me.worker.quiesce();
    EXPECT(handled == sent && (me.rank != 0 || handled_first < sent));
}

}  // namespace

TEST_CASE("a call brings back its handler's result or error, in any order with other traffic") {
    run_steps(2, some_variants(),
              {arguments_and_results_have_any_payload_type_or_none,
               calls_are_handled_in_order_with_messages_and_each_gets_its_own_reply,
               a_call_that_cannot_wait_needs_a_completion_but_no_place_for_its_result,
               quiesce_waits_for_calls_that_callbacks_make, a_handlers_exception_goes_to_the_caller,
               a_call_fails_where_the_two_ends_disagree, a_large_argument_goes_where_the_placement_callback_says,
               a_reply_overtakes_a_flood});
}

TEST_CASE("a reply reaches a caller that runs no handler and gives no credit, and closing waits for calls") {
    run_job({.settings = minimal_settings(), .mode = Mode::thread}, [](Member& me) {
        using Page = std::array<std::byte, 20'000>;
        constexpr Call<void, Page> read{1};
        std::uint64_t handled = 0;
        me.worker.on(number, [&](Peer /*source*/, std::uint64_t /*value*/) { ++handled; });
        me.worker.on(read, [&](Peer source) {
            while (me.worker.try_send(source, number, 0).accepted()) {
            }
            Page page{};
            fill(page, 6);
            return page;
        });
        me.worker.barrier();
        me.meet();
        Page page{};
        weft::Request request;
        if (me.rank == 0) {
            me.worker.call(me.next, read, {}, {&page, request});
            const auto deadline = std::chrono::steady_clock::now() + patience;
            while (request.status().pending() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
            EXPECT(request.status().done() && matches(page, 6) && handled == 0);
        }
        me.meet_while_progressing(me.rank == 1);
        page = {};
        me.worker.call(me.next, read, {}, {&page, request});
        me.runtime.close();
        EXPECT(request.status().done() && matches(page, 6) && handled != 0);
    });
}

}  // namespace test::calls
