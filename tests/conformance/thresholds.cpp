// Every operation between two workers, at sizes on both sides of each point where its protocol changes. Each rank uses
// the other one, and then itself.

#include "support/collective_checks.hpp"

#include <array>
#include <deque>

namespace test::thresholds {

using weft::Bytes;
using weft::Delivery;
using weft::Peer;
using weft::Tag;

namespace {

constexpr std::size_t tagged_copy_limit = 64 * kibibyte;
constexpr std::size_t packed_put_limit = 4 * kibibyte;
constexpr std::size_t rma_piece = 4 * mebibyte;
constexpr std::size_t list_entry = 32;
constexpr std::byte guard{0xa5};

Sizes around(const Sizes& thresholds) {
    Sizes sizes{0, 1};
    for (const std::size_t size : thresholds) sizes.insert(sizes.end(), {size - 1, size, size + 1});
    return sizes;
}

// With two ranks, a worker hears from the peer that it sends to.
std::array<Peer, 2> partners(const Member& me) {
    return {me.next, me.worker.self()};
}

void tagged_to_a_posted_receive(Member& me, Peer peer, std::size_t size) {
    Memory room(size + 1, guard);
    weft::Envelope envelope;
    weft::Request received;
    me.worker.post_receive({peer, Tag{size}}, room, {.envelope = &envelope, .completion = received});
    me.worker.barrier();
    me.worker.send(peer, Tag{size}, pattern(size, size));
    EXPECT_EQ(outcome(me, received), "done");
    EXPECT(envelope.source == peer && envelope.tag == Tag{size} && envelope.size == size && !envelope.immediate);
    EXPECT(matches(Bytes(room).first(size), size) && room[size] == guard);
}

void tagged_unexpected_truncated_and_discarded(Member& me, Peer peer, std::size_t size) {
    const Memory source = pattern(size, size);
    weft::Counter sent;
    for (std::uint32_t number = 0; number < 3; ++number) me.worker.send(peer, Tag{1}, source, {number, sent});
    me.worker.quiesce();
    // With no helper, a send that cannot be eager ends only when it is received.
    const bool has_helper = target().mode != Mode::manual && target().mode != Mode::handlers;
    if (size <= (has_helper ? tagged_copy_limit : 1)) await_successes(me, sent, 3);
    if (size > tagged_copy_limit) EXPECT_EQ(sent.successes(), 0);
    me.worker.barrier();

    me.worker.discard(me.worker.claim({peer, Tag{1}}).value());

    Memory room(size + 1, guard);
    const std::size_t half = size / 2;
    weft::Envelope envelope;
    weft::Request received;
    me.worker.post_receive({peer, Tag{1}}, std::span(room).first(half), {&envelope, received});
    EXPECT_CONTAINS(outcome(me, received), size == 0 ? "done" : "truncated: ");
    EXPECT(envelope.size == size && envelope.immediate == 1U);
    EXPECT(matches(Bytes(room).first(half), size) && room[half] == guard);

    envelope = me.worker.receive({peer, Tag{1}}, room);
    EXPECT(envelope.size == size && envelope.immediate == 2U);
    EXPECT(matches(Bytes(room).first(size), size) && room[size] == guard);
    await_successes(me, sent, 3);
}

void tagged_messages(Member& me) {
    for (const Peer peer : partners(me)) {
        const std::size_t eager = me.worker.eager_limit(peer);
        for (const std::size_t size : around({eager, tagged_copy_limit})) {
            tagged_to_a_posted_receive(me, peer, size);
            tagged_unexpected_truncated_and_discarded(me, peer, size);
        }
    }
    tagged_to_a_posted_receive(me, me.next, rma_piece + 1);
}

void puts_and_gets(Member& me) {
    constexpr weft::Message<void> landed{1};
    constexpr std::size_t offset = 3;
    Window window(me, rma_piece + 8);
    std::size_t notified = 0;
    const Handling handling(me, landed, [&](const Delivery& delivery) {
        const std::size_t size = delivery.immediate().value();
        EXPECT(matches(Bytes(window.memory).subspan(offset, size), size + 1));
        ++notified;
    });

    std::size_t rounds = 0;
    for (const Peer peer : partners(me)) {
        const weft::Descriptor& remote = window.all[peer.rank().value()];
        Sizes sizes = around({packed_put_limit, me.worker.eager_limit(peer)});
        sizes.push_back(100'000);
        if (peer != me.worker.self()) sizes.insert(sizes.end(), {rma_piece, rma_piece + 1});
        for (const std::size_t size : sizes) {
            inspect(me, [&] { window.memory[offset - 1] = window.memory[offset + size] = guard; });
            me.worker.barrier();

            weft::Request visible;
            Memory source = pattern(size, size);
            me.worker.put(remote, offset, source, {.remote_completion = visible});
            EXPECT_EQ(outcome(me, visible), "done");
            Memory room(size + 1, guard);
            me.worker.get(remote, offset, std::span(room).first(size));
            EXPECT(same(Bytes(room).first(size), source) && room[size] == guard);

            fill(source, size + 1);
            me.worker.put(remote, offset, source, {.notify = {{landed, static_cast<std::uint32_t>(size)}}});
            std::fill(source.begin(), source.end(), std::byte{0});
            ++rounds;
            me.until([&] { return notified == rounds; });
            EXPECT(window.memory[offset - 1] == guard && window.memory[offset + size] == guard);
        }
    }
    me.worker.quiesce();
    const weft::Statistics counts = me.worker.statistics();
    EXPECT(me.runtime.provider().rma || counts.reads + counts.writes == 0);
}

void atomics(Member& me) {
    std::array<std::uint64_t, 2> words{};
    const weft::Region region = me.worker.register_memory(std::as_writable_bytes(std::span(words)));
    const auto all = me.worker.allgather(region.descriptor());
    for (const Peer peer : partners(me)) {
        const weft::Descriptor& remote = all[peer.rank().value()];
        const std::size_t offset = sizeof(std::uint64_t) * me.rank;
        const std::uint64_t count = me.worker.eager_limit(peer) / 8 + 1;  // more than a frame holds
        const weft::Atomic<std::uint64_t> increment{weft::AtomicOp::add, 1};
        for (std::uint64_t i = 0; i < count; ++i) me.worker.atomic(remote, offset, increment);
        EXPECT_EQ(me.worker.fetch_atomic(remote, offset, increment), count);
    }
    me.worker.quiesce();
}

void call_arguments(Member& me) {
    constexpr weft::Call<Bytes, std::size_t> measure{1};
    const Handling handling(me, measure, [](Peer /*source*/, Bytes argument) {
        EXPECT(matches(argument, argument.size()) && is_aligned(argument.data()));
        return argument.size();
    });
    for (const Peer peer : partners(me)) {
        const std::size_t eager = me.worker.eager_limit(peer);
        for (const std::size_t size : around({eager, 100'000})) {
            EXPECT_EQ(me.worker.call(peer, measure, pattern(size, size)), size);
        }
    }
    me.worker.quiesce();
}

template <std::size_t Size>
void call_result(Member& me) {
    using Result = std::array<std::byte, Size>;
    constexpr weft::Call<std::uint64_t, Result> make{1};
    const Handling handling(me, make, [](Peer /*source*/, std::uint64_t key) {
        Result result{};
        fill(result, key);
        return result;
    });
    for (const Peer peer : partners(me)) EXPECT(matches(me.worker.call(peer, make, Size), Size));
    me.worker.quiesce();
}

void buffers_of_messages(Member& me) {
    constexpr weft::Message<Bytes> with_buffers{1};
    Sizes sizes;
    std::size_t payload_size = 0;
    std::size_t handled = 0;
    const Handling handling(me, with_buffers, [&](const Delivery& delivery, Bytes payload) {
        EXPECT(payload.size() == payload_size && matches(payload, 99));
        EXPECT_EQ(delivery.buffers().size(), sizes.size());
        for (std::size_t i = 0; i < sizes.size(); ++i) {
            EXPECT(delivery.buffers()[i].size() == sizes[i] && matches(delivery.buffers()[i], i));
        }
        ++handled;
    });

    std::size_t sent = 0;
    const auto send = [&](Peer peer, std::size_t with_payload, const Sizes& with_sizes) {
        inspect(me, [&] {
            sizes = with_sizes;
            payload_size = with_payload;
        });
        std::deque<Memory> sources;
        std::vector<weft::Buffer> buffers;
        buffers.reserve(with_sizes.size());
        for (const std::size_t size : with_sizes)
            buffers.push_back({sources.emplace_back(pattern(size, buffers.size()))});
        me.worker.barrier();
        me.worker.send(peer, with_buffers, pattern(with_payload, 99), {.buffers = buffers});
        ++sent;
        me.until([&] { return handled == sent; });
    };
    for (const Peer peer : partners(me)) {
        const std::size_t eager = me.worker.eager_limit(peer);
        send(peer, 8, around({eager, 100'000}));
        // Somewhere among these the list stops fitting in a frame with the payload.
        for (std::size_t spare = 0; spare <= 4 * list_entry; spare += 8) send(peer, eager - spare, {100, 5000});
        send(peer, 0, Sizes(eager / list_entry - 2, 24));
        send(peer, 0, Sizes(eager / list_entry + 2, 24));
    }
    send(me.next, 0, {rma_piece + 1});
    me.worker.quiesce();
}

void collectives(Member& me) {
    check_every_collective(me, me.worker);
}

}  // namespace

TEST_CASE("each operation works on both sides of its thresholds, natively and with each fallback forced") {
    // Results have fixed sizes, so these lie around both the smallest frame and the largest.
    run_steps(
        2, all_variants(),
        {tagged_messages, puts_and_gets, atomics, call_arguments, call_result<1>, call_result<900>, call_result<1025>,
         call_result<16'200>, call_result<16'385>, call_result<70'001>, buffers_of_messages, collectives});
}

}  // namespace test::thresholds
