#pragma once

#include "support/expect.hpp"

#include <weft/runtime.hpp>
#include <weft/simulation.hpp>

namespace test {

inline void check_seeds(weft::SimulationOptions options, const std::function<void()>& program,
                        std::uint64_t seeds = 20) {
    for (options.seed = 0; options.seed < seeds; ++options.seed) {
        const std::string report = weft::simulate(options, program).report;
        CAPTURE(report);
        REQUIRE(report.empty());
    }
}

inline weft::Options quiet(std::chrono::nanoseconds silence_limit = {}) {
    return {.settings = {.silence_limit = silence_limit, .log = weft::LogLevel::off}};
}

/// With no helper, a rank that is busy is as silent as one that is stopped.
inline weft::Options manual(weft::Options options = quiet()) {
    options.settings.progress = weft::Progress::manual;
    return options;
}

}  // namespace test
