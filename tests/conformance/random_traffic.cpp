#include "support/steps.hpp"
#include "torture/workload.hpp"

#include <deque>

namespace test::random_traffic {

TEST_CASE("a random mixture of all operations keeps every contract") {
    const std::vector<Variant> variants = all_variants();
    const std::uint64_t jobs = target().provider == "sim" ? variants.size() : 2;
    for (std::uint64_t seed = target().seed * jobs; seed < (target().seed + 1) * jobs; ++seed) {
        const Variant& variant = variants[seed % variants.size()];
        const auto ranks = static_cast<std::uint32_t>(3 + (seed + target().seed) % 2);
        const torture::Plan plan{
            .seed = seed,
            .steps = 500,
            .largest_payload = 100'000,
            .longest_timeout = 20ms,
            .backlog_limit = torture::backlog_limit(variant.settings.memory.value_or(12 * mebibyte), ranks)};
        std::deque<torture::Workload> workloads;
        while (workloads.size() < ranks) workloads.emplace_back(plan);

        run_job({.ranks = ranks, .settings = variant.settings}, [&](Member& me) {
            try {
                workloads[me.rank].run(me.runtime, {.listening = [&] { me.start(); },
                                                    .wait_until = [&](const auto& predicate) { me.until(predicate); }});
            } catch (const std::exception& error) {
                throw std::logic_error(weft::detail::concat("seed ", seed, " with ", variant.name, ": ", error.what()));
            }
        });
        CAPTURE(seed, variant.name);
        for (torture::Workload& workload : workloads) CHECK_NOTHROW(workload.check_afterwards());
    }
}

}  // namespace test::random_traffic
