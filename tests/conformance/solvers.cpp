// What solvers need beyond the first collectives: more of those, their own reductions, and MPI's habits.

#include "support/collective_checks.hpp"

#include <complex>
#include <limits>

namespace test::solvers {
namespace {

using weft::Rank;
using weft::Reduce;

void gathers_scatters_and_scans_move_their_data(Member& me) {
    std::uint32_t turn = 0;
    for (const std::size_t size : {0UL, 8UL, 40UL, 240UL, 2048UL, 20'000UL, 140'000UL}) {
        ++turn;
        check_gather_and_scatter(me.worker, turn % me.size, size, 0);
        check_gather_and_scatter(me.worker, turn % me.size, size, 3);
        check_overlapping_gather_and_scatter(me.worker, turn % me.size, size);
        for (const bool in_place : {false, true}) check_scans_and_reduce_scatter(me.worker, size, in_place);
    }
}

void complex_numbers_and_locations_are_reduced(Member& me) {
    using Complex = std::complex<double>;
    EXPECT(me.worker.allreduce(Reduce::sum, Complex(1, me.rank)) == Complex(3, 3));
    EXPECT(me.worker.allreduce(Reduce::product, Complex(0, 1)) == Complex(0, -1));
    EXPECT_ERROR(std::ignore = me.worker.allreduce(Reduce::min, Complex()),
                 "there is no min of 16-byte complex numbers");

    using Located = weft::Located<double>;
    const Located own{me.rank == 0 ? 5.0 : 2.0, 10 - me.rank};
    EXPECT(me.worker.allreduce(Reduce::min, own) == (Located{2, 8}));
    EXPECT(me.worker.allreduce(Reduce::max, own) == (Located{5, 10}));
    const Located with_nan{me.rank == 1 ? std::numeric_limits<double>::quiet_NaN() : 1.0, me.rank};
    EXPECT_EQ(me.worker.allreduce(Reduce::min, with_nan).location, 1);
}

void a_function_that_does_not_commute_sees_the_members_in_order(Member& me) {
    // The map x -> scale * x + shift. Its 12 bytes divide no power of two.
    struct Affine {
        bool operator==(const Affine&) const = default;
        std::uint32_t scale = 1;
        std::uint32_t shift = 0;
        std::uint32_t steps = 0;
    };
    const auto then = [](const Affine& first, const Affine& second) {
        return Affine{first.scale * second.scale, first.shift * second.scale + second.shift,
                      first.steps + second.steps};
    };
    const auto of = [](std::uint32_t rank, std::size_t at) {
        return Affine{rank + 2, static_cast<std::uint32_t>(at) + rank, 1};
    };
    for (const std::size_t count : {1UL, 19UL, 20'001UL}) {
        std::vector<Affine> mine(count);
        for (std::size_t at = 0; at < count; ++at) mine[at] = of(me.rank, at);
        std::vector<Affine> whole(count);
        std::vector<Affine> prefix(count);
        me.worker.allreduce(then, mine, whole);
        me.worker.scan(then, mine, prefix);
        for (std::size_t at = 0; at < count; ++at) {
            Affine expected;
            for (std::uint32_t rank = 0; rank < me.size; ++rank) {
                expected = then(expected, of(rank, at));
                EXPECT(rank != me.rank || prefix[at] == expected);
            }
            EXPECT(whole[at] == expected);
        }
    }
}

void wrong_sizes_are_errors(Member& me) {
    Memory all(100);
    std::vector<std::span<std::byte>> from{std::span(all).first(8), std::span(all).subspan(8, 8),
                                           std::span(all).subspan(16, me.rank == 2 ? 9 : 8)};
    EXPECT_ERROR(me.worker.allgather(from[me.rank], from), "disagree");
    const Memory mine(me.rank == 1 ? 7 : from[me.rank].size());
    EXPECT_ERROR(me.worker.gather(Rank(0), mine, from), me.rank == 0 ? "wrong_size: " : "nothing was thrown");
    if (me.rank != 0) return;
    Words words(4);
    EXPECT_ERROR(me.worker.gather(Rank(0), mine, all), "has room for 100");
    EXPECT_ERROR(me.worker.scatter(Rank(0), std::vector<weft::Bytes>(2), all), "a list of 2 buffers");
    EXPECT_ERROR(me.worker.reduce_scatter(Reduce::sum, words, std::span(words).first(1)), "on each of 3 members");
}

void a_ring_shifts_in_place_with_one_call(Member& me) {
    const Rank previous((me.rank + me.size - 1) % me.size);
    for (const std::size_t size : {8UL, 300'000UL}) {
        Memory data = pattern(size, me.rank);
        const weft::Envelope envelope =
            me.worker.send_receive(me.next, weft::Tag{1}, data, {previous, weft::Tag{1}}, data);
        EXPECT(envelope.size == size && matches(data, previous.value()));
    }
    // A send that is refused takes its receive back.
    Memory room(8);
    EXPECT_ERROR(me.worker.send_receive(Rank(me.size), weft::Tag{2}, {}, {{}, weft::Tag{2}}, room),
                 "invalid_argument: ");
    me.worker.send(me.worker.self(), weft::Tag{2}, {});
    me.worker.receive({{}, weft::Tag{2}}, room, {.timeout = patience});
}

void waits_take_all_or_any_of_several_requests(Member& me) {
    std::array<weft::Request, 3> requests;
    for (std::uint64_t tag = 0; tag < 3; ++tag)
        me.worker.post_receive({{}, weft::Tag{tag}}, {}, {.completion = requests[tag]});
    std::array pointers{requests.data(), &requests[1], &requests[2]};
    EXPECT(!me.worker.wait_any(pointers, 0ms));
    me.worker.send(me.worker.self(), weft::Tag{1}, {});
    EXPECT(me.worker.wait_any(pointers, patience) == 1 && pointers[1] == nullptr);
    EXPECT(!me.worker.wait_any(pointers, 0ms) && me.worker.wait_all(requests, 0ms).pending());
    me.worker.send(me.worker.self(), weft::Tag{0}, {});
    me.worker.send(me.worker.self(), weft::Tag{2}, Memory(8));
    EXPECT(me.worker.wait_all(requests, patience).code() == weft::Code::truncated);
    pointers = {};
    EXPECT(!me.worker.wait_any(pointers));
}

void handlers_have_low_and_high_ids(Member& me) {
    int handled = 0;
    const std::array messages{weft::Message<void>{255}, weft::Message<void>{256}, weft::Message<void>{65535}};
    me.stop();
    for (const auto message : messages) me.worker.on(message, [&](weft::Peer /*source*/) { ++handled; });
    me.start();
    for (const auto message : messages) me.worker.send(me.worker.self(), message);
    me.until([&] { return handled == 3; });
    for (const auto message : messages) me.worker.off(message);
    EXPECT_ERROR(me.worker.off(messages[2]), "is not registered");
}

}  // namespace

TEST_CASE("gather, scatter, scan and reduce-scatter work among one to five ranks") {
    for (const std::uint32_t ranks : {1U, 2U, 5U})
        run_steps(ranks, {some_variants()[0]}, {gathers_scatters_and_scans_move_their_data});
}

TEST_CASE("solvers have their own reductions, and MPI's ways to send and wait") {
    run_steps(3, {some_variants()[0]},
              {complex_numbers_and_locations_are_reduced, a_function_that_does_not_commute_sees_the_members_in_order,
               wrong_sizes_are_errors, a_ring_shifts_in_place_with_one_call, waits_take_all_or_any_of_several_requests,
               handlers_have_low_and_high_ids});
}

}  // namespace test::solvers
