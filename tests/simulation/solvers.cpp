// The collectives of solvers, in groups large enough for each algorithm.

#include "simulation/seeds.hpp"
#include "support/collective_checks.hpp"
#include "support/runtime_checks.hpp"

#include <numeric>

namespace test::solvers {

TEST_CASE("gather, scatter, scan and reduce-scatter work in larger groups, on several hosts") {
    const auto [ranks, per_host] =
        GENERATE(table<std::uint32_t, std::uint32_t>({{6, 2}, {9, 1}, {13, 4}, {16, 4}, {37, 6}}));
    CAPTURE(ranks, per_host);
    const auto program = [per_host = per_host] {
        weft::Runtime runtime;
        weft::Worker& worker = runtime.worker();
        for (const std::size_t size : {0UL, 24UL, 5000UL}) {
            for (const std::size_t step : {0UL, 5UL})
                check_gather_and_scatter(worker, static_cast<std::uint32_t>(size + step) % worker.size(), size, step);
            check_scans_and_reduce_scatter(worker, size, size == 24);
        }
        const std::uint32_t first = worker.index() / per_host * per_host;
        EXPECT_EQ(worker.split(worker.host())->size(), std::min(per_host, worker.size() - first));
        runtime.close();
    };
    check_seeds({.ranks = ranks, .ranks_per_host = per_host}, program, 2);
}

TEST_CASE("layouts, fences and phases hold whatever the delays") {
    const bool is_manual = GENERATE(false, true);
    const auto program = [=] {
        weft::Runtime runtime(is_manual ? manual() : quiet());
        weft::Worker& worker = runtime.worker();
        check_layouts(worker, 5);
        for (unsigned kinds = 0; kinds < 4; ++kinds) check_fences(worker, kinds, false);
        check_phases(worker, 10, true);
        check_phases(*worker.split(worker.index() % 2), 5 + worker.index() % 2, true);
        runtime.close();
    };
    check_seeds({.ranks = 4}, program, 12);
}

TEST_CASE("a fence between small puts costs no round trip") {
    check_seeds({.latency = std::chrono::milliseconds(1)}, [] {
        weft::Runtime runtime;
        weft::Worker& worker = runtime.worker();
        std::uint64_t word = 0;
        const weft::Region region = worker.register_memory(weft::memory_of(word));
        const weft::Descriptor other = worker.allgather(region.descriptor())[1 - worker.index()];
        for (int use = 0; use < 2; ++use) worker.put(other, 0, weft::bytes_of(std::uint64_t{0}));
        worker.quiesce();
        const std::uint64_t frames = worker.statistics().frames_sent;
        for (std::uint64_t value = 1; value <= 20; ++value) {
            EXPECT(worker.try_put(other, 0, weft::bytes_of(value)).done());
            worker.fence();
        }
        worker.flush();
        EXPECT(worker.statistics().frames_sent - frames < 10);
        worker.quiesce();
        EXPECT_EQ(word, 20);
        runtime.close();
    });
}

TEST_CASE("members that wait for nobody cannot flood one that is late") {
    const std::uint32_t ranks = GENERATE(32U, 80U);
    const int kind = GENERATE(0, 1, 2, 3);
    const auto program = [&] {
        weft::Runtime runtime;
        weft::Worker& worker = runtime.worker();
        Words all(ranks);
        Words own{1};
        std::vector<std::span<std::byte>> from;
        for (std::uint64_t& word : all) from.push_back(weft::memory_of(word));
        const weft::Rank late(ranks - 1);
        if (runtime.rank() == late) static_cast<void>(worker.wait_until([] { return false; }, 1s));
        for (int call = 0; call < 150; ++call) {
            if (kind == 0) worker.gather(late, weft::bytes_of(own), weft::memory_of(all));
            if (kind == 1) worker.gather(late, weft::bytes_of(own), from);
            if (kind == 2) worker.scatter(weft::Rank(0), weft::bytes_of(all), weft::memory_of(own));
            if (kind == 3) worker.scan(weft::Reduce::max, own, own);
        }
        runtime.close();
    };
    check_seeds({.ranks = ranks}, program, 1);
}

TEST_CASE("a root that runs out of frames within a call sends each of its steps once") {
    const auto program = [] {
        weft::Runtime runtime({.settings = {.memory = 64 << 10}});
        weft::Worker& worker = runtime.worker();
        Words all(std::size_t{25} * worker.size());
        Words own(25);
        for (std::uint64_t call = 0; call < 200; ++call) {
            std::iota(all.begin(), all.end(), call);
            worker.scatter(weft::Rank(0), weft::bytes_of(all), weft::memory_of(own));
            EXPECT_EQ(own.back(), call + own.size() * (worker.index() + 1) - 1);
        }
        runtime.close();
    };
    check_seeds({.ranks = 6}, program);
}

TEST_CASE("a late member gets the right data of every call, however far the others would go ahead") {
    const std::size_t largest = GENERATE(3000UL, 16'000UL, 49'152UL);
    check_seeds(
        {.ranks = 3},
        [largest] {
            weft::Runtime runtime;
            weft::Worker& worker = runtime.worker();
            for (std::uint32_t call = 0; call < 150; ++call) {
                if (worker.index() == 2 && call % 70 == 0) weft::simulate_work(50ms);
                Memory data = pattern(largest >> call % 3, worker.index() == 0 ? call + 1 : 0);
                worker.broadcast(weft::Rank(0), data);
                EXPECT(matches(data, call + 1));
            }
            runtime.close();
        },
        11);
}

TEST_CASE("a late member whose data was overwritten after failed calls gets an error, and no wrong data") {
    int overwritten = 0;
    check_seeds(
        {.ranks = 3},
        [&] {
            weft::Runtime runtime(quiet());
            weft::Worker& worker = runtime.worker();
            worker.on_error([](const std::exception_ptr& /*error*/) {});
            if (worker.index() == 2) weft::simulate_work(10s);
            for (std::uint32_t call = 0; call < 20; ++call) {
                const bool disagrees = worker.index() == 1 && call >= 3;
                Memory data = pattern(disagrees ? 8 : 40'000, worker.index() == 0 ? call + 1 : 0);
                const std::string error = error_of([&] {
                    worker.broadcast(weft::Rank(0), data);
                    EXPECT(matches(data, call + 1));
                });
                EXPECT(error == "nothing was thrown" || error.starts_with("invalid_argument: "));
                if (error.find("has overwritten") != std::string::npos) ++overwritten;
            }
            runtime.close();
        },
        11);
    CHECK(overwritten > 0);
}

TEST_CASE("an abort ends a simulation with its cause") {
    const auto program = [] {
        weft::Runtime runtime(quiet());
        if (runtime.rank() == weft::Rank(1)) weft::abort_job(3, "no convergence");
        runtime.close();
    };
    CHECK_CONTAINS(weft::simulate({}, program).report, "aborted with status 3: no convergence");
}

}  // namespace test::solvers
