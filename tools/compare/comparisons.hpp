#pragma once

#include "bench/bench.hpp"

#include <string>
#include <vector>

namespace tool::compare {

/// Seconds for each iteration, in every round.
struct Times {
    std::vector<double> weft;
    std::vector<double> baseline;
};

struct Comparison {
    std::string name;
    std::string summary;
    std::string against;
    std::string unit;
    double (*in_unit)(double seconds) = nullptr;
    /// Collective over the two ranks.
    Times (*measure)(bench::Bench& bench, int rounds) = nullptr;
};

std::vector<Comparison> all_comparisons();

}  // namespace tool::compare
