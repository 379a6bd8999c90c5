// torture-simulated FIRST COUNT    runs the workload under random faults, once for each of these seeds

#include "torture/workload.hpp"

#include <unistd.h>

#include <csignal>
#include <cstdio>

namespace {

using namespace std::chrono_literals;

struct Case {
    weft::SimulationOptions simulation;
    weft::Options options;
    torture::Plan plan;
};

Case case_of(std::uint64_t seed) {
    torture::Random random(~seed);  // not the numbers that the workload draws
    auto ranks = static_cast<std::uint32_t>(2 + random.below(random.one_in(16) ? 20 : 3));

    weft::SimulatedFaults faults{.longest_pause = random.one_in(2) ? 200us : 3s,
                                 .within = random.one_in(2) ? 300us : 3ms};
    if (random.one_in(3)) faults.crashes = random.one_in(4) ? 2 : 1;
    if (random.one_in(6)) faults.cuts = 1;
    if (random.one_in(3)) faults.pauses = 2;
    if (faults.crashes + faults.cuts == 0 && random.one_in(32)) ranks = 1;

    // Mostly the least memory that weft takes, so that credit, the backlog and the tag budget run out. Some runs with
    // large payloads have enough for frames of the usual size.
    constexpr std::size_t kibibyte = 1024;
    const bool has_large_payloads = random.one_in(16);
    std::size_t memory = 48 * kibibyte;
    if (random.one_in(5)) memory = (random.one_in(2) ? 64 : 192) * kibibyte;
    if (has_large_payloads && random.one_in(4)) memory = 2048 * kibibyte;
    weft::Settings settings{.aggregate = !random.one_in(8),
                            .memory = memory,
                            .tag_budget = (random.one_in(2) ? 16 : 1024) * kibibyte,
                            .log = weft::LogLevel::off};
    if (random.one_in(4)) settings.receive_buffers = std::array<std::size_t, 3>{2, 3, 6}[random.below(3)];
    const bool limits_silence = random.one_in(6);
    if (limits_silence) settings.silence_limit = 1s;
    if (random.one_in(3)) settings.progress = weft::Progress::manual;

    return {
        {.ranks = ranks, .seed = seed, .faults = faults, .ranks_per_host = static_cast<std::uint32_t>(1 + seed % 4)},
        {.settings = settings, .shared_workers = random.one_in(8)},
        {.seed = seed,
         .steps = 8 + random.below(random.one_in(128) ? 500 : 32),
         .largest_payload = has_large_payloads ? 80'000U : 6000U,
         .longest_timeout = 400us,
         .lateness = faults.pauses != 0 ? weft::forever : 5ms,
         .peers_may_fail = faults.crashes + faults.cuts != 0 || (limits_silence && faults.pauses != 0),
         .has_collective_series = random.one_in(24),
         .backlog_limit = torture::backlog_limit(memory, ranks)}};
}

/// Empty if all is well.
std::string run(std::uint64_t seed) {
    const Case chosen = case_of(seed);
    std::vector<torture::Workload::Loss> losses;
    const weft::SimulationResult result = weft::simulate(chosen.simulation, [&] {
        torture::Workload workload(chosen.plan);
        {
            weft::Runtime runtime(chosen.options);
            workload.run(runtime);
        }
        workload.check_afterwards();
        for (const auto& loss : workload.losses()) losses.push_back(loss);
    });
    if (!result.finished()) return result.report;

    const bool only_crashes = chosen.simulation.faults.cuts == 0 && !chosen.options.settings.silence_limit;
    for (const auto& loss : losses) {
        if (only_crashes && std::ranges::count(result.crashed, weft::Rank(loss.rank)) == 0) {
            return "seed " + std::to_string(seed) + ": rank " + std::to_string(loss.rank) +
                   " was failed, and had not crashed\n";
        }
    }
    return {};
}

std::array<char, 64> crash_notice{};
std::array<struct sigaction, NSIG> earlier_actions{};

// When this returns the fault happens again, and goes to the earlier handler, such as a sanitizer's.
extern "C" void name_the_seed(int signal) {
    [[maybe_unused]] const ssize_t written =
        write(STDERR_FILENO, crash_notice.data(), std::strlen(crash_notice.data()));
    sigaction(signal, &earlier_actions[signal], nullptr);
}

void name_the_seed_on_a_crash() {
    struct sigaction action{};
    action.sa_handler = name_the_seed;
    action.sa_flags = SA_ONSTACK;
    for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT})
        sigaction(signal, &action, &earlier_actions[signal]);
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 3) throw std::invalid_argument("usage: torture-simulated FIRST COUNT");
    const std::uint64_t first = std::stoull(argv[1]);
    const std::uint64_t count = std::stoull(argv[2]);
    constexpr int most_failures = 5;
    int failures = 0;
    name_the_seed_on_a_crash();
    for (std::uint64_t seed = first; seed < first + count && failures < most_failures; ++seed) {
        std::snprintf(crash_notice.data(), crash_notice.size(), "seed %s ends in a crash\n",
                      std::to_string(seed).c_str());
        const std::string report = run(seed);
        std::fputs(report.c_str(), stderr);
        failures += report.empty() ? 0 : 1;
    }
    std::printf("1..1\n%s 1 - every contract holds in %s simulated runs under faults, from seed %s\n",
                failures == 0 ? "ok" : "not ok", argv[2], argv[1]);
    return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
    std::fprintf(stderr, "torture-simulated: %s\n", error.what());
    return 2;
}
