// Going on after a failure.

#include "../../examples/survive.hpp"
#include "simulation/seeds.hpp"

#include <map>

namespace test::recovery {
namespace {

using namespace std::chrono_literals;
using weft::Rank;

struct Death {};

/// Runs the example. Each survivor must get the answer of one rank alone, and close well unless a member is lost late.
class Job {
public:
    explicit Job(std::uint32_t cells) : problem_{.cells = cells, .steps = 6, .interval = 2} {
        const auto alone = [&] {
            weft::Runtime runtime;
            expected_ = example::Solver(runtime.worker(), problem_).solve([](std::uint32_t /*step*/) {});
        };
        REQUIRE(weft::simulate({.ranks = 1}, alone).finished());
    }

    /// `dies(rank, step)` ends that rank with no word.
    weft::SimulationResult run(const weft::SimulationOptions& options,
                               const std::function<bool(std::uint32_t, std::uint32_t)>& dies = {}) {
        std::map<std::uint32_t, std::string> endings;
        std::size_t lost = 0;
        std::uint32_t survivors = options.ranks;
        weft::SimulationResult result = weft::simulate(options, [&] {
            weft::Runtime runtime(quiet());
            const std::uint32_t rank = runtime.rank().value();
            example::Solver solver(runtime.worker(), problem_);
            try {
                const auto before_step = [&](std::uint32_t step) {
                    if (dies && dies(rank, step)) throw Death();
                };
                EXPECT_EQ(solver.solve(before_step), expected_);
            } catch (const Death&) {
                ++lost;
                return;
            }
            survivors = solver.group().size();
            endings[rank] = error_of([&] { runtime.close(); });
        });
        CAPTURE(options.seed, result.report);
        REQUIRE(result.finished());
        REQUIRE(endings.size() + lost + result.crashed.size() >= options.ranks);
        for (const auto& [rank, ending] : endings) {
            if (survivors + lost + result.crashed.size() == options.ranks) REQUIRE(ending == "nothing was thrown");
        }
        return result;
    }

private:
    example::Solver::Problem problem_;
    std::uint64_t expected_ = 0;
};

}  // namespace

TEST_CASE("a solver gives its answer whichever ranks die at whichever steps") {
    Job job(GENERATE(40U, 50'000U));
    std::uint64_t seed = 0;
    for (std::uint32_t victim = 0; victim < 4; ++victim) {
        for (std::uint32_t at = 0; at < 6; ++at) {
            // The second dies at the same step, or once it has gone back to a checkpoint.
            const std::uint32_t second = (victim + at) % 5;
            unsigned visits = 0;
            job.run({.ranks = 5, .seed = ++seed}, [&](std::uint32_t rank, std::uint32_t step) {
                return (rank == victim && step == at) || (rank == second && step == at / 2 * 2 && ++visits > at % 2);
            });
        }
    }
}

TEST_CASE("a solver gives its answer when ranks crash at any moment") {
    Job job(40);
    for (std::uint64_t seed = 0; seed < 150; ++seed) {
        const auto length = job.run({.ranks = 5, .seed = seed}).elapsed;
        job.run({.ranks = 5,
                 .seed = seed,
                 .faults = {.crashes = static_cast<std::uint32_t>(1 + seed % 3), .within = length}});
    }
}

TEST_CASE("a member that gives up frees those that wait for it, and the survivors then work as a group") {
    check_seeds({.ranks = 4}, [] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        worker.on_error([](const std::exception_ptr& /*error*/) {});
        const std::uint32_t rank = worker.index();
        if (rank == 0) return;
        weft::Request forgotten;
        if (rank == 1) worker.wait_until([&] { return worker.status(Rank(0)).failed(); });
        if (rank == 2) EXPECT_ERROR(worker.receive({Rank(1)}, {}), "peer_failed: the group is revoked");
        if (rank == 3) {
            worker.send(Rank(1), weft::Tag{2}, {});
            EXPECT_ERROR(worker.send(Rank(1), weft::Tag{1}, std::vector<std::byte>(100'000)), "the group is revoked");
            EXPECT_ERROR(worker.send(Rank(1), weft::Tag{2}, {}), "the group is revoked");
        }
        if (rank == 2) worker.post_receive({Rank(3)}, {}, {.completion = forgotten});
        worker.on_error({});
        const std::unique_ptr<weft::Group> rest = worker.shrink();
        EXPECT(rank != 2 || forgotten.status().failed());
        constexpr weft::Message<int> hop{1};
        int hops = 0;
        const weft::Peer next = rest->member((rest->index() + 1) % rest->size());
        rest->on(hop, [&](weft::Peer /*source*/, int left) {
            ++hops;
            if (left != 0) rest->send(next, hop, left - 1);
        });
        EXPECT(rest->size() == 3 && rest->index() == rank - 1 && !rest->index_of(Rank(0)));
        rest->send(next, hop, 9);
        rest->quiesce();
        EXPECT(hops == 10 && rest->sum(rank) == 6 && rest->agree(true) && !worker.agree(true));
        rest->send(next, hop, 9);
        runtime.close();
        EXPECT_EQ(hops, 20);
    });
}

TEST_CASE("a shrink stops a stream of tagged sends, and drops any number of errors about the lost member") {
    check_seeds(
        {.ranks = 3},
        [] {
            weft::Runtime runtime(quiet());
            weft::Worker& worker = runtime.worker();
            std::uint64_t word = 0;
            const weft::Region region = worker.register_memory(weft::memory_of(word));
            const std::vector<weft::Descriptor> all = worker.allgather(region.descriptor());
            worker.barrier();
            weft::simulate_work(worker.index() == 2 ? 50ms : 100ms);
            if (worker.index() == 2) return;
            const auto stream = [&] {
                for (const std::vector<std::byte> data(1000);;) worker.send(Rank(0), weft::Tag{1}, data);
            };
            if (worker.index() == 1) EXPECT_ERROR(stream(), "the group is revoked");
            for (int count = 0; count < 300; ++count)
                static_cast<void>(worker.try_atomic(all[2], 0, weft::Atomic<std::uint64_t>{}));
            EXPECT_EQ(worker.shrink()->size(), 2);
            runtime.close();
        },
        3);
}

TEST_CASE("an agreement fails, and does not hang, if a member closes, destroys the group or makes the other call") {
    const std::uint32_t odd = GENERATE(0U, 2U);
    check_seeds({.ranks = 3}, [odd] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        const bool is_odd = worker.index() == odd;
        std::unique_ptr<weft::Group> group = worker.split(0);
        EXPECT_ERROR(is_odd ? group->agree(true) : group->shrink() != nullptr, "one called agree, and another shrink");
        if (is_odd) group.reset();
        if (!is_odd) EXPECT_ERROR(group->agree(true), "has destroyed the group");
        worker.barrier();
        if (!is_odd) EXPECT_ERROR(worker.agree(true), "a member is closing");
        runtime.close();
    });
}

TEST_CASE("of two members that lose the link between them, the group keeps one") {
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
        std::vector<std::uint32_t> sizes;
        const auto program = [&] {
            weft::Runtime runtime(quiet(1s));
            weft::Worker& worker = runtime.worker();
            worker.on_error([](const std::exception_ptr& /*error*/) {});
            for (std::uint32_t rank = 0; rank < worker.size(); ++rank) static_cast<void>(worker.status(Rank(rank)));
            static_cast<void>(worker.wait_until([] { return false; }, 5s));
            static_cast<void>(error_of([&] { sizes.push_back(worker.shrink()->sum(1U)); }));
            static_cast<void>(error_of([&] { runtime.close(); }));
        };
        const weft::SimulationResult result =
            weft::simulate({.ranks = 5, .seed = seed, .faults = {.cuts = 1}}, program);
        CAPTURE(seed, result.report, sizes);
        REQUIRE(result.finished());
        CHECK(sizes == std::vector<std::uint32_t>(4, 4));
    }
}

}  // namespace test::recovery
