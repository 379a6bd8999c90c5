#include "support/steps.hpp"

#include <array>
#include <deque>

namespace test::multi_buffer {

using weft::Bytes;
using weft::Delivery;
using weft::Offer;
using weft::Peer;
using weft::Placement;

namespace {

constexpr weft::Message<std::uint64_t> with_buffers{1};
constexpr std::size_t large = 50'000;

/// The buffers of one message. Each holds the pattern of its index.
struct Cargo {
    explicit Cargo(const std::vector<std::size_t>& sizes) {
        for (const std::size_t size : sizes) buffers.push_back({sources.emplace_back(pattern(size, buffers.size()))});
    }

    [[nodiscard]] bool is_in(const Delivery& delivery) const {
        return std::equal(sources.begin(), sources.end(), delivery.buffers().begin(), delivery.buffers().end(), same);
    }

    std::deque<Memory> sources;
    std::vector<weft::Buffer> buffers;
};

void the_receiver_places_each_buffer_and_the_handler_runs_once(Member& me) {
    const std::vector<std::size_t> sizes{large, 1, 0, 3 * large, 4097};
    const Cargo cargo(sizes);
    std::deque<Memory> places;
    int handled = 0;
    const auto place = [&](const Offer& offer) {
        EXPECT(offer.source == Peer(me.next) && offer.immediate == 7U && offer.buffer_count == sizes.size());
        EXPECT(offer.buffer_index == places.size() && offer.size == sizes[offer.buffer_index]);
        const std::uint64_t value = 42;
        EXPECT(same(offer.payload, std::as_bytes(std::span(&value, 1))));
        // A buffer need not be aligned, nor fill its place.
        return Placement{std::span(places.emplace_back(offer.size + 2)).subspan(1)};
    };
    const auto handle = [&](const Delivery& delivery, std::uint64_t value) {
        EXPECT(value == 42 && delivery.immediate() == 7U && cargo.is_in(delivery));
        for (std::size_t i = 0; i < sizes.size(); ++i) {
            EXPECT(delivery.buffers()[i].data() == &places[i][1] && places[i].back() == std::byte{0});
        }
        ++handled;
    };
    const std::uint64_t reads = me.worker.statistics().reads;
    const Handling handling(me, with_buffers, handle, {.place = place});
    me.worker.send(me.next, with_buffers, 42, {.immediate = 7, .buffers = cargo.buffers});
    me.worker.quiesce();
    EXPECT_EQ(handled, 1);
    EXPECT((me.worker.statistics().reads != reads) == me.runtime.provider().rma);
}

void the_sender_hears_of_each_buffer_once_and_may_then_change_it(Member& me) {
    const std::vector<std::size_t> sizes(12, large);
    const Cargo original(sizes);
    Cargo cargo(sizes);
    int handled = 0;
    const Handling handling(me, with_buffers, [&](const Delivery& delivery, std::uint64_t /*value*/) {
        handled += original.is_in(delivery) ? 1 : 100;
    });

    std::vector<int> freed(sizes.size());
    weft::Request first;
    weft::Counter second;
    cargo.buffers[0].completion = first;
    cargo.buffers[1].completion = second;
    for (std::size_t i = 2; i < sizes.size(); ++i) {
        cargo.buffers[i].completion = [&, i](const weft::Status& status) {
            freed[i] += status.done() ? 1 : 100;
            fill(cargo.sources[i], 99);
        };
    }
    weft::Request sent;
    me.worker.send(me.next, with_buffers, 0, {.completion = sent, .buffers = cargo.buffers});
    cargo.buffers.clear();
    EXPECT_EQ(outcome(me, sent), "done");
    EXPECT(first.status().done() && second.successes() == 1);
    me.worker.quiesce();
    EXPECT(handled == 1 && std::count(freed.begin(), freed.end(), 1) == 10);
}

void ten_thousand_buffers_travel_in_one_message(Member& me) {
    std::vector<std::size_t> sizes(10'000);
    for (std::size_t i = 0; i < sizes.size(); ++i) sizes[i] = i % 1000 == 0 ? large : i % 200;
    Cargo cargo(sizes);
    weft::Counter freed;
    for (weft::Buffer& buffer : cargo.buffers) buffer.completion = freed;
    int handled = 0;
    const Handling handling(me, with_buffers, [&](const Delivery& delivery, std::uint64_t /*value*/) {
        handled += cargo.is_in(delivery) ? 1 : 100;
    });
    if (me.rank == 0) me.worker.send(me.next, with_buffers, 0, {.buffers = cargo.buffers});
    me.worker.quiesce();
    EXPECT_EQ(handled, me.rank);
    await_successes(me, freed, me.rank == 0 ? sizes.size() : 0);
}

void messages_with_buffers_keep_their_place_in_the_order(Member& me) {
    constexpr std::uint64_t count = 60;
    const Cargo cargo({large, 8});
    std::uint64_t handled = 0;
    const Handling handling(me, with_buffers, [&](const Delivery& delivery, std::uint64_t number) {
        EXPECT_EQ(number, handled++);
        EXPECT_EQ(delivery.buffers().size(), number % 3);
    });
    weft::Counter sent;
    for (std::uint64_t number = 0; number < count; ++number) {
        const auto buffers = std::span(cargo.buffers).first(number % 3);
        me.worker.send(me.next, with_buffers, number, {.completion = sent, .buffers = buffers});
    }
    me.worker.quiesce();
    EXPECT(handled == count && sent.successes() == count);
}

void rejecting_one_buffer_fails_the_whole_message_and_frees_all(Member& me) {
    Cargo cargo({large, large, large});
    std::array<Memory, 3> places{Memory(large), Memory(large), Memory(large)};
    int handled = 0;
    const auto place = [&](const Offer& offer) -> std::optional<Placement> {
        if (offer.immediate == offer.buffer_index) return std::nullopt;
        return Placement{std::span(places[offer.buffer_index]).first(offer.immediate == 9U ? 5 : large)};
    };
    const Handling handling(me, with_buffers, [&](Peer /*source*/, std::uint64_t /*value*/) { ++handled; },
                            {.place = place});
    Errors errors(me);
    weft::Counter freed;
    for (weft::Buffer& buffer : cargo.buffers) buffer.completion = freed;
    const auto send = [&](weft::Message<std::uint64_t> message, std::uint32_t immediate) {
        weft::Request sent;
        me.worker.send(me.next, message, 0, {.immediate = immediate, .completion = sent, .buffers = cargo.buffers});
        return outcome(me, sent);
    };

    for (std::uint32_t index = 0; index < 3; ++index) EXPECT_CONTAINS(send(with_buffers, index), "rejected: ");
    EXPECT_CONTAINS(send(with_buffers, 9), "rejected: ");
    EXPECT_CONTAINS(errors.take(), "gave 5 bytes");
    EXPECT_CONTAINS(send({77}, 5), "rejected: ");
    EXPECT_CONTAINS(errors.take(), "unknown_handler: ");
    EXPECT(freed.errors() == 15 && freed.successes() == 0);
    EXPECT_EQ(send(with_buffers, 5), "done");
    me.worker.quiesce();
    EXPECT(handled == 1 && freed.successes() == 3 && errors.left() == 0);
}

void a_send_that_cannot_wait_needs_a_completion_for_every_buffer(Member& me) {
    Cargo cargo({large, 8});
    int handled = 0;
    const Handling handling(me, with_buffers, [&](const Delivery& delivery, std::uint64_t /*value*/) {
        handled += cargo.is_in(delivery) ? 1 : 100;
    });
    weft::Counter ended;
    cargo.buffers[0].completion = ended;
    EXPECT(me.worker.try_send(me.next, with_buffers, 0, {.buffers = cargo.buffers}).failed());
    in_handler(me, [&] {
        EXPECT(error_of([&] { me.worker.send(me.next, with_buffers, 0, {.buffers = cargo.buffers}); }) !=
               "nothing was thrown");
        me.worker.send(me.next, with_buffers, 0, {.completion = ended, .buffers = cargo.buffers});
    });
    await_successes(me, ended, 2);
    cargo.buffers[1].completion = ended;
    EXPECT(persist(me, [&] {
               return me.worker.try_send(me.next, with_buffers, 0, {.buffers = cargo.buffers});
           }).accepted());
    await_successes(me, ended, 4);
    me.worker.quiesce();
    EXPECT_EQ(handled, 2);
}

void a_large_payload_or_too_many_buffers_are_refused(Member& me) {
    const Cargo cargo({8});
    const Memory payload(me.worker.eager_limit(me.next) + 1);
    EXPECT_ERROR(me.worker.send(me.next, weft::Message<Bytes>{1}, payload, {.buffers = cargo.buffers}),
                 "invalid_argument: ");
    if (me.rank != 0) return;
    const std::vector<weft::Buffer> too_many((1U << 20U) + 1);
    EXPECT_ERROR(me.worker.send(me.next, with_buffers, 0, {.buffers = too_many}), "invalid_argument: ");
}

}  // namespace

TEST_CASE("a message's buffers go where the receiver says, each is freed once, and the handler sees them all") {
    run_steps(
        2, some_variants(),
        {the_receiver_places_each_buffer_and_the_handler_runs_once,
         the_sender_hears_of_each_buffer_once_and_may_then_change_it, ten_thousand_buffers_travel_in_one_message,
         messages_with_buffers_keep_their_place_in_the_order,
         rejecting_one_buffer_fails_the_whole_message_and_frees_all,
         a_send_that_cannot_wait_needs_a_completion_for_every_buffer, a_large_payload_or_too_many_buffers_are_refused});
}

TEST_CASE("buffers that weft allocates count together against the allocation limit") {
    run_job({.ranks = 1, .settings = {.allocation_limit = 2 * large}}, [](Member& me) {
        const Cargo fitting({large, large / 2});
        const Cargo excessive({large, large, large});
        int handled = 0;
        me.worker.on(with_buffers, [&](const Delivery& delivery, std::uint64_t /*value*/) {
            handled += fitting.is_in(delivery) ? 1 : 100;
        });
        me.start();
        EXPECT_ERROR(me.worker.send(me.next, with_buffers, 0, {.buffers = excessive.buffers}), "WEFT_ALLOCATION_LIMIT");
        weft::Counter sent;
        for (int i = 0; i < 10; ++i)
            me.worker.send(me.next, with_buffers, 0, {.completion = sent, .buffers = fitting.buffers});
        me.runtime.close();
        EXPECT(handled == 10 && sent.successes() == 10);
    });
}

}  // namespace test::multi_buffer
