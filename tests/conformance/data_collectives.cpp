#include "support/collective_checks.hpp"

#include <array>
#include <cmath>
#include <deque>
#include <tuple>

namespace test::data_collectives {

using weft::Rank;
using weft::Reduce;

namespace {

void collectives_of_the_whole_job(Member& me) {
    check_every_collective(me, me.worker);
}

// Two groups at a time, whose indices run against the ranks.
void collectives_of_every_smaller_size(Member& me) {
    for (std::uint32_t first = 1; first <= me.size / 2; ++first) {
        check_every_collective(me, *me.worker.split(me.rank < first ? 0 : 1, -std::int64_t{me.rank}));
    }
}

template <class T>
T combine(Reduce op, T left, T right) {
    if (op == Reduce::min || op == Reduce::max)
        return op == Reduce::min ? std::min(left, right) : std::max(left, right);
    if constexpr (std::is_integral_v<T>) {
        using Wide = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
        const auto a = static_cast<std::uint64_t>(Wide{left});
        const auto b = static_cast<std::uint64_t>(Wide{right});
        const std::array<std::uint64_t, 7> results{a + b, a * b, 0, 0, a & b, a | b, a ^ b};
        return static_cast<T>(results[static_cast<std::size_t>(op)]);
    } else {
        return op == Reduce::sum ? left + right : left * right;
    }
}

template <class T>
void each_operation_combines_elements(Member& me) {
    // Integers of the full range, which wrap around; reals that are small enough to stay exact.
    const auto values_of = [](std::uint32_t rank) {
        std::array<T, 9> values{};
        for (std::size_t i = 0; i < values.size(); ++i) {
            const std::uint64_t word = pattern_word(rank, i);
            values[i] = std::is_integral_v<T> ? static_cast<T>(word) : static_cast<T>(static_cast<int>(word % 9) - 4);
        }
        return values;
    };
    for (int code = 0; code <= static_cast<int>(Reduce::bit_xor); ++code) {
        const auto op = static_cast<Reduce>(code);
        auto values = values_of(me.rank);
        if (std::is_floating_point_v<T> && op >= Reduce::bit_and) {
            EXPECT_ERROR(me.worker.allreduce(op, values, values), "invalid_argument: ");
            EXPECT_ERROR(std::ignore = me.worker.allreduce(op, values[0]), "invalid_argument: ");
            continue;
        }
        me.worker.allreduce(op, values, values);
        auto expected = values_of(0);
        for (std::uint32_t rank = 1; rank < me.size; ++rank) {
            for (std::size_t i = 0; i < values.size(); ++i) expected[i] = combine(op, expected[i], values_of(rank)[i]);
        }
        EXPECT(values == expected);
        EXPECT(me.worker.allreduce(op, values_of(me.rank)[0]) == expected[0]);
    }
    const auto all = me.worker.allgather(values_of(me.rank));
    for (std::uint32_t rank = 0; rank < me.size; ++rank) EXPECT(all.at(rank) == values_of(rank));
}

void a_sum_of_reals_has_the_same_bits_on_every_rank_whoever_comes_last(Member& me) {
    for (const std::size_t count : {16UL, 3000UL}) {
        std::vector<double> values(count);
        for (std::size_t i = 0; i < count; ++i) {
            const std::uint64_t word = pattern_word(me.rank, i);
            values[i] = std::ldexp(static_cast<double>(static_cast<std::int64_t>(word)), static_cast<int>(word % 16));
        }
        std::vector<double> first;
        for (std::uint32_t late = 0; late < me.size; ++late) {
            std::vector<double> result(count);
            weft::Request request;
            if (me.rank != late) me.worker.allreduce(Reduce::sum, values, result, {request});
            me.meet_while_progressing(true);
            EXPECT(me.rank == late || request.status().pending());
            me.meet();
            if (me.rank == late) me.worker.allreduce(Reduce::sum, values, result, {request});
            EXPECT_EQ(outcome(me, request), "done");
            if (late == 0) {
                first = result;
                me.worker.broadcast(Rank(0), std::as_writable_bytes(std::span(first)));
            }
            EXPECT(same(std::as_bytes(std::span(result)), std::as_bytes(std::span(first))));
        }
    }
}

void any_number_may_be_posted_and_they_end_in_turn(Member& me) {
    constexpr std::uint32_t rounds = 6;
    const std::uint64_t before = me.worker.statistics().collectives;
    std::deque<Memory> data;
    std::deque<Exchange> exchanges;
    std::vector<std::uint32_t> order;
    std::uint32_t posted = 0;
    const auto in_turn = [&] {
        return weft::CollectiveOptions{[&, number = posted++](const weft::Status& status) {
            order.push_back(status.done() ? number : UINT32_MAX);
        }};
    };
    const auto post = [&] {
        for (std::uint32_t round = 0; round < rounds; ++round) {
            me.worker.broadcast(Rank(0), data.emplace_back(pattern(round % 2 == 0 ? 8 : 9000, me.rank)), in_turn());
            me.worker.barrier(in_turn());
            const Exchange& exchange = exchanges.emplace_back(me.worker, Sizes{8, 300UL * round});
            me.worker.alltoall(std::vector(exchange.to), std::vector(exchange.from), in_turn());
        }
    };
    if (me.rank != 1) post();
    me.meet_while_progressing(true);
    inspect(me, [&] { EXPECT(order.size() <= 1); });  // a broadcast need not wait for all, but a barrier does
    me.meet();
    if (me.rank == 1) in_handler(me, post);
    me.until([&] { return order.size() == posted; });
    for (std::uint32_t number = 0; number < posted; ++number) EXPECT_EQ(order[number], number);
    for (const Memory& bytes : data) EXPECT(matches(bytes, 0));
    for (const Exchange& exchange : exchanges) exchange.check();
    EXPECT_EQ(me.worker.statistics().collectives - before, posted);
}

// A broadcast or a reduction may end on some members before the mistake is found: see protocol/collectives.cpp.
void members_that_disagree_all_fail_and_can_go_on(Member& me) {
    const bool odd = me.rank == me.size - 1;
    for (const std::size_t size : {8UL, 40'000UL}) {
        Words words(size / 8);
        Memory data(size);
        Memory all(size * me.size);
        EXPECT_ERROR(odd ? me.worker.allgather(data, all) : me.worker.barrier(), "allgather of ");
        const std::size_t block = odd ? 7 : size;
        EXPECT_ERROR(me.worker.allgather(std::span(data).first(block), std::span(all).first(block * me.size)),
                     "disagree");
        EXPECT_ERROR(me.worker.allreduce(odd ? Reduce::min : Reduce::max, words, words), "disagree");
        EXPECT_ERROR(odd ? me.worker.reduce(Rank(me.rank), Reduce::sum, words, words) : me.worker.barrier(),
                     "disagree");
        // Each waits for the next, so no step is ever sent.
        if (me.size == 3) EXPECT_ERROR(me.worker.broadcast(Rank((me.rank + 1) % me.size), data), "disagree");

        Exchange exchange(me.worker, {size});
        if (odd) exchange.from[0] = exchange.from[0].first(size - 1);
        EXPECT_ERROR(me.worker.alltoall(exchange.to, exchange.from), odd ? "wrong_size: " : "nothing was thrown");
        EXPECT(!odd || exchange.memory[1].back() == std::byte{0});
        check_reductions(me.worker, 0, size);
    }
}

void wrong_arguments_are_refused_in_the_call(Member& me) {
    Memory data(8);
    Words words(2);
    const Exchange exchange(me.worker, {8});
    if (me.rank == 0) {
        EXPECT_ERROR(me.worker.broadcast(Rank(me.size), data), "invalid_argument: ");
        EXPECT_ERROR(me.worker.allgather(data, data), "invalid_argument: ");
        EXPECT_ERROR(me.worker.allreduce(Reduce::sum, words, std::span(words).first(1)), "invalid_argument: ");
        EXPECT_ERROR(me.worker.alltoall(std::span(exchange.to).first(1), exchange.from), "invalid_argument: ");
        in_handler(me, [&] { EXPECT_ERROR(me.worker.broadcast(Rank(0), data), "wait_in_handler: "); });
    }
    check_broadcast(me.worker, 1, 8);
}

// Rank 0 has an error waiting before the others begin.
void only_barrier_and_sum_throw_errors_of_the_worker_and_then_resume(Member& me) {
    const auto provoke = [&] { me.worker.send(me.worker.self(), weft::Message<void>{77}); };
    if (me.rank == 0) {
        provoke();
        EXPECT_ERROR(me.worker.sum(1), "unknown_handler: ");
    }
    me.meet();
    EXPECT_EQ(me.worker.sum(1), me.size);

    // After another collective, the same call is a new one.
    if (me.rank == 0) {
        provoke();
        EXPECT_ERROR(me.worker.sum(1), "unknown_handler: ");
    }
    me.meet();
    if (me.rank != 0) EXPECT_EQ(me.worker.sum(1), me.size);
    check_broadcast(me.worker, 1, 8);
    EXPECT_EQ(me.worker.sum(2), 2 * me.size);

    if (me.rank == 0) provoke();
    check_reductions(me.worker, 0, 40'000);
    if (me.rank == 0) EXPECT_ERROR(me.worker.wait_until([] { return false; }, patience), "unknown_handler: ");
}

}  // namespace

TEST_CASE("collectives move their data among one to seven ranks, inline or not") {
    run_steps(7, some_variants(), {collectives_of_the_whole_job, collectives_of_every_smaller_size});
    run_steps(1, {all_variants()[0]}, {collectives_of_the_whole_job});
}

TEST_CASE("collectives combine every type, run in turn, and fail on all ranks that disagree") {
    run_steps(
        3, some_variants(),
        {each_operation_combines_elements<std::int8_t>, each_operation_combines_elements<std::uint16_t>,
         each_operation_combines_elements<std::int32_t>, each_operation_combines_elements<std::uint32_t>,
         each_operation_combines_elements<std::int64_t>, each_operation_combines_elements<std::uint64_t>,
         each_operation_combines_elements<float>, each_operation_combines_elements<double>,
         a_sum_of_reals_has_the_same_bits_on_every_rank_whoever_comes_last,
         any_number_may_be_posted_and_they_end_in_turn, members_that_disagree_all_fail_and_can_go_on,
         wrong_arguments_are_refused_in_the_call, only_barrier_and_sum_throw_errors_of_the_worker_and_then_resume});
}

}  // namespace test::data_collectives
