// Thousands of engines on the simulated fabric, each with a budget of 256 KiB.

#include "support/cluster.hpp"

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

using test::Cluster;
using namespace weft::detail;

namespace {

constexpr std::size_t budget = std::size_t{256} << 10U;
constexpr weft::HandlerId number{1};

struct Job {
    explicit Job(std::uint32_t ranks) : size(ranks), cluster(network, ranks, {.memory = budget}), handled(ranks) {
        for (std::uint32_t rank = 0; rank < size; ++rank) {
            cluster.on(rank, number, [this, rank](weft::Peer /*source*/, weft::Bytes /*payload*/) { ++handled[rank]; });
        }
    }

    /// Each rank sends `count(rank)` messages, the nth to `target(rank, n)`.
    template <class Count, class Target>
    void exchange(Count count, Target target, std::size_t message_size = 8) {
        const std::vector<std::byte> payload(message_size);
        std::vector<std::uint32_t> sent(size);
        const auto all_sent = [&] {
            bool all = true;
            for (std::uint32_t rank = 0; rank < size; ++rank) {
                std::uint32_t& next = sent[rank];
                while (next < count(rank) && cluster.send(rank, target(rank, next), number, payload).accepted()) ++next;
                all = all && next == count(rank);
            }
            return all;
        };
        REQUIRE(cluster.run_until(all_sent));
        REQUIRE(cluster.quiesce());
    }

    /// What a rank has, found by destroying it. The provider's table of addresses is left out.
    std::size_t memory_of(std::uint32_t rank) {
        const auto heap = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
        cluster[rank].shut_down();  // which frees what is the provider's
        const std::size_t before = heap();
        cluster.destroy(rank);
        const TransportOptions& ring = cluster.limits.transport;
        return before - heap() + cluster.limits.send_bytes() + ring.buffer_count * ring.buffer_size;
    }

    void check_memory(std::uint32_t rank) {
        std::size_t peers = 0;
        cluster[rank].peers().for_each_used([&](const PeerState& /*peer*/) { ++peers; });
        const std::size_t memory = memory_of(rank);
        CAPTURE(size, rank, peers);
        CHECK(memory <= budget + peers * 1024);
        CHECK(memory > budget / 2);
    }

    std::uint32_t size;
    sim::Network network{1, {.wait_descriptor = false, .reorders = true}};
    Cluster cluster;
    std::vector<std::uint64_t> handled;
};

void talk_in_a_ring(Job& job) {
    job.exchange([](std::uint32_t /*rank*/) { return 100U; },
                 [&](std::uint32_t rank, std::uint32_t /*n*/) { return (rank + 1) % job.size; });
}

/// Rank 0 has the default memory, and sends 8-byte messages to random ranks. The others give it their default credit,
/// but allocate only what they use.
struct RandomSender {
    explicit RandomSender(std::uint32_t ranks) : size(ranks), cluster(network, ranks, {}, {}, shrink) {
        for (std::uint32_t rank = 0; rank < size; ++rank) {
            cluster.on(rank, number, [](weft::Peer /*source*/, weft::Bytes /*payload*/) {});
        }
    }

    static void shrink(Limits& limits, std::uint32_t rank) {
        if (rank == 0) return;
        limits.transport.buffer_count = 2;
        limits.transport.buffer_size = 2 * limits.transport.frame_limit;
        limits.send_frames = 4;
        limits.hold_blocks = limits.backlog_bytes = 0;
        limits.cursors = 1;
    }

    /// Sends until `left` is 0, or a send would wait. Counting instructions in these two functions leaves the receivers
    /// out.
    [[gnu::noinline]] void sender_sends(std::uint64_t& left) {
        const CursorTable cursors = cluster[0].cursors();
        for (; left != 0; --left, state = state * 6364136223846793005U + 1442695040888963407U) {
            const auto target = static_cast<std::uint32_t>(1 + ((state >> 32U) * (size - 1) >> 32U));
            if (append(cursors, weft::Rank(target), number, weft::bytes_of(left))) continue;
            if (!cluster.send(0, target, number, weft::bytes_of(left)).accepted()) return;
        }
    }
    [[gnu::noinline]] void sender_waits() { cluster[0].progress({.ends_burst = false}); }

    void send(std::uint64_t count) {
        for (sender_sends(count); count != 0; sender_sends(count)) {
            cluster[0].set_time(cluster[0].time() + std::chrono::microseconds(10));
            sender_waits();
            for (std::uint32_t rank = 1; rank < size; ++rank) cluster[rank].progress({});
        }
    }

    double messages_in_frame() {
        const weft::Statistics statistics = cluster[0].statistics();
        return static_cast<double>(statistics.messages_sent) / static_cast<double>(cluster[0].outbox().frames_sent());
    }

    std::uint32_t size;
    sim::Network network{1, {.wait_descriptor = false}};
    Cluster cluster;
    std::uint64_t state = 1;
};

}  // namespace

TEST_CASE("among 1,024 ranks with the default memory, sends to random ranks are packed 100 to a frame") {
    RandomSender job(1024);
    job.send(2'000'000);
    CHECK(job.messages_in_frame() >= 100);
}

// A benchmark, which runs only when it is named.
TEST_CASE("packing", "[.]") {
    const char* const only = std::getenv("TEST_RANKS");  // NOLINT(concurrency-mt-unsafe)
    for (const std::uint32_t size : {16U, 256U, 1024U, 4096U}) {
        if (only != nullptr && std::to_string(size) != only) continue;
        const std::uint64_t count = size <= 1024 ? 4'000'000 : 200'000;
        RandomSender job(size);
        job.send(count);
        std::printf("# %u ranks: %.0f messages in a frame, %.0f with the control frames\n", size,
                    job.messages_in_frame(),
                    static_cast<double>(count) / static_cast<double>(job.cluster[0].statistics().frames_sent));
    }
}

TEST_CASE("a rank's memory is its budget and at most 1 KiB for each peer that it talks to, however large the job") {
    Job job(GENERATE(16U, 256U, 4096U));
    talk_in_a_ring(job);
    job.check_memory(job.size / 2);
}

TEST_CASE("a flood from 4,095 ranks to one finishes within that memory") {
    Job job(4096);
    job.exchange([](std::uint32_t rank) { return rank == 0 ? 0U : 50U; },
                 [](std::uint32_t /*rank*/, std::uint32_t /*n*/) { return 0U; }, 64);
    CHECK(job.handled[0] == std::uint64_t{4095} * 50);
    job.check_memory(0);
    job.check_memory(1);
}

TEST_CASE("an all-to-all among 1,024 ranks finishes within that memory") {
    Job job(1024);
    job.exchange([&](std::uint32_t /*rank*/) { return 2 * job.size; },
                 [&](std::uint32_t rank, std::uint32_t n) { return (rank + n) % job.size; });
    CHECK(std::ranges::count(job.handled, 2 * job.size) == job.size);
    job.check_memory(7);
}

// A benchmark, which runs only when it is named.
TEST_CASE("figures", "[.]") {
    using Clock = std::chrono::steady_clock;
    for (const std::uint32_t size : {16U, 256U, 4096U}) {
        Job job(size);
        talk_in_a_ring(job);
        job.exchange([](std::uint32_t rank) { return rank == 0 ? 0U : 1U; },
                     [](std::uint32_t /*rank*/, std::uint32_t /*n*/) { return 0U; });
        std::chrono::duration<double, std::nano> least = std::chrono::hours(1);
        for (int round = 0; round < 100; ++round) {
            const Clock::time_point start = Clock::now();
            std::size_t events = 0;
            for (int turn = 0; turn < 10'000; ++turn) events += job.cluster[0].progress({});
            least = std::min<decltype(least)>(least, (Clock::now() - start) / 10'000.0);
            REQUIRE((events == 0 || round == 0));
        }
        const std::size_t with_few = job.memory_of(size / 2);
        std::printf("# %u ranks: an idle turn takes %.1f ns; %zu KiB with a few peers, %zu KiB with all\n", size,
                    least.count(), with_few / 1024, job.memory_of(0) / 1024);
    }
}
