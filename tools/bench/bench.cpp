#include "bench/bench.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace tool::bench {

Seconds Bench::time(const std::function<void()>& work) {
    team_.barrier();
    const Clock::time_point start = Clock::now();
    work();
    return team_.gather<Seconds>(Clock::now() - start).front();
}

std::uint64_t Bench::peak_resident_bytes() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    const std::vector<std::uint64_t> all = team_.gather(static_cast<std::uint64_t>(usage.ru_maxrss) * 1024);
    return *std::max_element(all.begin(), all.end());
}

Timed timed(Bench& bench, std::function<void(std::uint64_t)> work) {
    return [&bench, work = std::move(work)](std::uint64_t iterations) { return bench.time([&] { work(iterations); }); };
}

std::uint64_t calibrate(const Timed& run, Seconds target) {
    run(1);  // makes the connections
    for (std::uint64_t iterations = 1;; iterations *= 4) {
        const Seconds elapsed = run(iterations);
        if (elapsed < target / 10) continue;
        return std::max<std::uint64_t>(
            1, static_cast<std::uint64_t>(static_cast<double>(iterations) * (target / elapsed)));
    }
}

}  // namespace tool::bench
