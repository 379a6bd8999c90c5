#include "support/expect.hpp"

#include <weft/runtime.hpp>
#include <weft/simulation.hpp>

#include <set>

using namespace std::chrono_literals;
using weft::Rank;
using End = weft::SimulationResult::End;

namespace {

constexpr weft::Message<std::uint32_t> note{1};

/// The order in which every rank's message reaches rank 0, and the time at the end.
std::string arrivals(std::uint64_t seed) {
    std::string order;
    const auto result = weft::simulate({.ranks = 8, .seed = seed}, [&] {
        weft::Runtime runtime;
        runtime.worker().on(note, [&](weft::Peer /*source*/, std::uint32_t rank) { order += std::to_string(rank); });
        runtime.worker().send(Rank(0), note, runtime.rank().value());
        runtime.close();
    });
    CHECK(result.report.empty());
    return order + ' ' + std::to_string(result.elapsed.count());
}

}  // namespace

TEST_CASE("the same seed gives the same run, and other seeds other orders") {
    std::set<std::string> orders;
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
        const std::string order = arrivals(seed);
        CHECK(arrivals(seed) == order);
        orders.insert(order.substr(0, 8));
    }
    CHECK(orders.size() > 15);
}

TEST_CASE("thousands of ranks make blocking calls in one process") {
    constexpr std::uint32_t ranks = WEFT_SANITIZED != 0 ? 256 : 2048;
    const auto result = weft::simulate({.ranks = ranks}, [&] {
        weft::Runtime runtime({.settings = {.memory = 96 * 1024}});
        weft::Worker& worker = runtime.worker();
        std::uint32_t mine = runtime.rank().value();
        worker.send(Rank((mine + 1) % ranks), weft::Tag{1}, std::as_bytes(std::span(&mine, 1)));
        worker.receive({{}, weft::Tag{1}}, std::as_writable_bytes(std::span(&mine, 1)));
        EXPECT_EQ(worker.sum(mine), ranks * (ranks - 1) / 2);
        runtime.close();
    });
    CHECK(result.report.empty());
}

TEST_CASE("a deadlock ends at once, with its cycle and what each rank waits for") {
    const auto result = weft::simulate({.ranks = 3, .seed = 5}, [] {
        weft::Runtime runtime;
        weft::Worker& worker = runtime.worker();
        const std::uint32_t rank = runtime.rank().value();
        for (int count = 0; rank == 2 && count < 3; ++count) worker.send(Rank(0), weft::Tag{8}, {});
        if (rank == 0) worker.receive({Rank(2), weft::Tag{7}}, {});
        worker.barrier();
    });
    CHECK(result.end == End::deadlock);
    CHECK(result.elapsed < 1s);
    CHECK_CONTAINS(result.report, "seed 5 ends in a deadlock");
    CHECK_CONTAINS(result.report, "a cycle: rank 0 waits for 2, which waits for 0");
    CHECK_CONTAINS(result.report, "rank 0: a receive for tag 7 from rank 2 is unmatched");
    CHECK_CONTAINS(result.report, "rank 0: 3 messages with tag 8 are waiting");
    CHECK_CONTAINS(result.report, "rank 1: barrier (collective 1): no word from rank 0");
}

TEST_CASE("a loop that polls for ever meets the time limit") {
    const auto result = weft::simulate({.time_limit = 5s}, [] {
        weft::Runtime runtime;
        while (true) runtime.worker().progress();
    });
    CHECK(result.end == End::time_limit);
    CHECK_CONTAINS(result.report, "rank 1: no operation is unfinished");
}

TEST_CASE("a loop of waits that take no time meets the time limit, as does a wait that would end after it") {
    const weft::Timeout timeout = GENERATE(weft::Timeout(), weft::Timeout(20min));
    const auto result = weft::simulate({.time_limit = 1min}, [&] {
        weft::Runtime runtime({.settings = {.log = weft::LogLevel::off}});
        while (!runtime.worker().wait_until([] { return false; }, timeout)) {
        }
    });
    CHECK(result.end == End::time_limit);
    CHECK(result.elapsed == 1min);
}

TEST_CASE("an exception ends the simulation, and the other ranks are unwound") {
    const auto witness = std::make_shared<int>();
    const auto result = weft::simulate({.ranks = 4}, [&] {
        const std::shared_ptr<int> held = witness;  // NOLINT(performance-unnecessary-copy-initialization)
        weft::Runtime runtime({.settings = {.log = weft::LogLevel::off}});
        if (runtime.rank() == Rank(2)) throw std::runtime_error("two\nlines");
        runtime.worker().barrier();
    });
    CHECK(result.end == End::exception);
    CHECK_CONTAINS(result.report, "rank 2 threw: two\\");
    CHECK(witness.use_count() == 1);
}

TEST_CASE("each rank has its own exceptions, even if it waits while it handles one") {
    const auto result = weft::simulate({.ranks = 4}, [] {
        weft::Runtime runtime;
        try {
            throw weft::Error(weft::Code::refused, std::to_string(runtime.rank().value()));
        } catch (const std::runtime_error&) {
            runtime.worker().barrier();
            EXPECT_ERROR(std::rethrow_exception(std::current_exception()), std::to_string(runtime.rank().value()));
        }
        runtime.close();
    });
    CHECK(result.report.empty());
}

TEST_CASE("ranks may start several runtimes, with several workers, and one that never joins is named") {
    const auto twice = weft::simulate({.ranks = 3}, [] {
        for (const int workers : {1, 2}) {
            weft::Runtime runtime({.workers = static_cast<std::uint16_t>(workers)});
            runtime.close();
        }
    });
    CHECK(twice.report.empty());

    int started = 0;
    const auto missing = weft::simulate({.ranks = 3}, [&] {
        if (++started == 3) return;
        const weft::Runtime runtime;
    });
    CHECK_CONTAINS(missing.report, "has ended without joining it");
}

TEST_CASE("what a simulation cannot do is refused by name") {
    CHECK_CONTAINS(test::error_of([] { static_cast<void>(weft::simulate({.ranks = 0}, [] {})); }),
                   "ranks must be from 1");
    CHECK_CONTAINS(test::error_of([] { static_cast<void>(weft::simulate({.faults = {.crashes = 3}}, [] {})); }),
                   "crashes must be");
    const auto result = weft::simulate({.ranks = 1}, [] {
        weft::Runtime runtime;
        EXPECT_ERROR(runtime.worker().start(), "a simulated rank cannot use a progress thread");
        EXPECT_ERROR(runtime.worker().descriptor(), "cannot use a descriptor");
        EXPECT_ERROR(runtime.worker().connect("localhost:1"), "cannot use connections");
        EXPECT_ERROR(weft::simulate({}, [] {}), "cannot use another simulation");
    });
    CHECK(result.report.empty());
}
