#include "support/streams.hpp"

#include <array>
#include <vector>

namespace test::buffers {

using weft::Delivery;
using weft::Lease;
using weft::Rank;

namespace {

constexpr std::size_t kib = 1024;

unsigned largest_frame() {
    return 16'384U - (target().path == Path::rails ? 24U : 0U);
}

weft::Settings ring(std::size_t buffers, std::size_t size) {
    return {.receive_buffers = buffers, .receive_buffer_size = size};
}

}  // namespace

TEST_CASE("three senders mix tiny and largest messages into two small buffers") {
    run_job({.ranks = 4, .settings = ring(2, 32 * kib)}, [](Member& me) {
        const std::size_t eager = me.worker.eager_limit(Rank(0));
        Streams streams(me, cycle({1, eager, 0, eager, eager, 9, eager / 2}));
        me.start();
        if (me.rank != 0) streams.send(Rank(0), 400);
        me.runtime.close();
        EXPECT_EQ(streams.total(), me.rank == 0 ? 1200 : 0);
    });
}

TEST_CASE("a sender that pauses mid-stream holds up no other, and both streams are intact") {
    run_job({.ranks = 3, .settings = ring(2, 64 * kib)}, [](Member& me) {
        Streams streams(me, cycle({5000, 24, 16'000}));
        constexpr weft::Message<weft::Bytes> large{1};
        const auto source = pattern(3'000'000, 5);
        bool large_came = false;
        me.worker.on(large, [&](weft::Peer /*source*/, weft::Bytes payload) { large_came = matches(payload, 5); });
        me.start();
        if (me.rank == 1) {
            streams.send(Rank(0), 20);
            EXPECT(me.worker.flush(patience));
            me.worker.send(Rank(0), large, source, {.completion = [](const weft::Status& /*status*/) {}});
            streams.send(Rank(0), 2);
            me.worker.push();
        } else if (me.rank == 2) {
            streams.send(Rank(0), 600);
            EXPECT(me.worker.flush(patience));
        }
        if (me.rank == 0) me.until([&] { return streams.from(1) >= 20 && streams.from(2) == 600; });
        // The acknowledgements that the senders' flushes wait for may still be on their way.
        me.meet_while_progressing(me.rank == 0);
        if (me.rank == 1) streams.send(Rank(0), 78);
        me.runtime.close();
        EXPECT(me.rank != 0 || (streams.from(1) == 100 && large_came));
    });
}

TEST_CASE("a leased message keeps its bytes while ten buffers' worth of traffic follows") {
    const std::size_t buffers = GENERATE(2U, 3U);  // with two it is copied, and with three it may pin
    run_job({.settings = ring(buffers, 64 * kib)}, [&](Member& me) {
        Streams streams(me, cycle({4000}));
        std::optional<Lease> lease;
        streams.also = [&](const Delivery& delivery, std::uint64_t number) {
            if (number == 3) lease = delivery.lease();
        };
        me.start();
        streams.send(me.next, 10 * buffers * 64 * kib / 4000);
        me.runtime.close();
        EXPECT(lease && lease->bytes().size() == 4000 && is_aligned(lease->bytes().data()));
        EXPECT(matches(lease->bytes(), Streams::key(me.next.value(), 3)));
        EXPECT(me.worker.statistics().buffers_cycled >= 10 || !target().has_ring());
    });
}

TEST_CASE("leases pin, then copy, then are refused, and traffic goes on throughout") {
    weft::Settings settings = ring(4, 16 * kib);
    settings.memory = 384 * kib;
    run_job({.settings = settings, .mode = Mode::manual}, [](Member& me) {
        constexpr weft::Message<weft::Bytes> message{1};
        std::vector<std::pair<Lease, std::uint64_t>> leases;
        std::uint64_t number = 0;
        std::size_t pinned = 0;
        std::size_t refused = 0;
        me.worker.on(message, [&](const Delivery& delivery, weft::Bytes payload) {
            const std::optional<Lease> lease = delivery.lease();
            if (lease) leases.emplace_back(*lease, number);
            pinned += lease && lease->bytes().data() == payload.data() ? 1U : 0U;
            refused += lease ? 0U : 1U;
            ++number;
        });
        for (std::uint64_t round = 0; round < 2; ++round) {
            for (std::uint64_t i = 0; i < 500; ++i) me.worker.send(me.next, message, pattern(1000, round * 500 + i));
            me.worker.quiesce();
            EXPECT((pinned != 0) == target().has_ring() && leases.size() > pinned && refused != 0);
            EXPECT(leases.size() * 1000 <= (64 + 32) * kib);
            for (const auto& [lease, key] : leases) EXPECT(matches(lease.bytes(), key));
            leases.clear();  // which makes room for the second round
            pinned = refused = 0;
            me.worker.barrier();
        }
        me.runtime.close();
    });
}

TEST_CASE("leases on unused, half-full and large buffers outlive the runtime") {
    std::array<std::vector<Lease>, 2> leases;
    run_job({}, [&](Member& me) {
        Streams streams(me, cycle({100, 0, 500'000}));
        streams.also = [&](const Delivery& delivery, std::uint64_t /*number*/) {
            leases[me.rank].push_back(delivery.lease().value());
        };
        me.start();
        streams.send(me.next, 6);
        me.runtime.close();
    });
    for (std::uint32_t rank = 0; rank < 2; ++rank) {
        REQUIRE(leases[rank].size() == 6);
        for (std::size_t i = 0; i < 6; ++i) CHECK(matches(leases[rank][i].bytes(), Streams::key(1 - rank, i)));
    }
}

TEST_CASE("the buffers cycle 1,000 times with one handler call for each send") {
    run_job({.settings = {.frame_limit = kib, .receive_buffers = 2, .receive_buffer_size = 4 * kib}}, [](Member& me) {
        Streams streams(me, cycle({900, 0, 700}));
        me.start();
        if (me.rank == 0) streams.send(me.next, 9000);
        me.runtime.close();
        if (me.rank == 0) return;
        EXPECT_EQ(streams.total(), 9000);
        EXPECT(me.worker.statistics().buffers_cycled >= 1000 || !target().has_ring());
        EXPECT_EQ(me.worker.statistics().frames_dropped, 0);
    });
}

TEST_CASE("frames of exactly a configured limit cross many buffer ends") {
    const std::size_t limit = GENERATE(512U, 3000U, 12'000U, largest_frame());
    const std::size_t slack = GENERATE(0U, 8U, 504U);
    // Only without CQ data does a frame have its longest header, and so reach the limit to the byte.
    run_job({.settings = {.frame_limit = limit,
                          .receive_buffers = 3,
                          .receive_buffer_size = 3 * limit + slack,
                          .cq_data = false}},
            [&](Member& me) {
                // A tagged message has the longest head, so at the eager limit it fills its frame.
                const std::size_t eager = me.worker.eager_limit(me.next);
                EXPECT_EQ(eager, limit - 56);
                me.start();
                for (std::uint64_t i = 0; i < 100; ++i) me.worker.send(me.next, weft::Tag{i}, pattern(eager, i));
                std::vector<std::byte> buffer(eager);
                for (std::uint64_t i = 0; i < 100; ++i) {
                    EXPECT(me.worker.receive({me.next, weft::Tag{i}}, buffer).size == eager && matches(buffer, i));
                }
                me.runtime.close();
                EXPECT(me.worker.statistics().reads == 0);
                EXPECT(me.worker.statistics().buffers_cycled >= 30 || !target().has_ring());
            });
}

TEST_CASE("peers with different frame limits and budgets use the smaller") {
    const auto adjust = [](std::uint32_t rank, weft::Options& options) {
        if (rank == 1) options.settings.memory = 48 * kib;
    };
    run_job({.ranks = 3, .adjust = adjust}, [](Member& me) {
        EXPECT_EQ(me.worker.eager_limit(Rank(1)), kib - 56);
        EXPECT_EQ(me.worker.eager_limit(Rank(2)), (me.rank == 1 ? kib : largest_frame()) - 56);
        Streams streams(me, cycle({8, 968, 969, 10'000, 16'328, 8}));
        me.start();
        for (std::uint32_t to = 0; to < me.size; ++to) streams.send(Rank(to), 60);
        me.runtime.close();
        EXPECT_EQ(streams.total(), 180);
    });
}

TEST_CASE("each missing capability is made up for, on one end or on both") {
    using weft::Settings;
    const auto feature =
        GENERATE(&Settings::cq_data, &Settings::multi_receive, &Settings::rma, &Settings::wait_descriptor);
    const bool both = GENERATE(false, true);
    const auto adjust = [&](std::uint32_t rank, weft::Options& options) {
        if (both || rank == 0) options.settings.*feature = false;
    };
    run_job({.adjust = adjust}, [&](Member& me) {
        const weft::ProviderInfo& info = me.runtime.provider();
        const Settings in_use{.multi_receive = info.multi_receive,
                              .cq_data = info.cq_data,
                              .rma = info.rma,
                              .wait_descriptor = info.wait_descriptor};
        EXPECT(me.rank != 0 || in_use.*feature == false);
        Streams streams(me, cycle({8, 0, 16'328, 250'000, 77}));
        me.start();
        streams.send(me.next, 100);
        me.runtime.close();
        EXPECT_EQ(streams.total(), 100);
    });
}

TEST_CASE("leases on large messages are refused past the allocation limit, and messages still arrive") {
    run_job({.settings = {.allocation_limit = 400'000}}, [](Member& me) {
        Streams streams(me, cycle({100'000}));
        std::vector<Lease> leases;
        streams.also = [&](const Delivery& delivery, std::uint64_t /*number*/) {
            if (const std::optional<Lease> lease = delivery.lease()) leases.push_back(*lease);
        };
        me.start();
        streams.send(me.next, 10);
        me.runtime.close();
        EXPECT(streams.total() == 10 && leases.size() == 4);
    });
}

}  // namespace test::buffers
