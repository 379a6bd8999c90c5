#pragma once

#include "trace/recorder.hpp"

#include <weft/options.hpp>
#include <weft/statistics.hpp>

#include <string>
#include <vector>

namespace weft::detail {

/// The inputs of a worker's WEFT_STATS summary.
struct SummaryInput {
    const Statistics& counts;
    const TimeSpent& spent;
    const Settings& settings;
    bool oversubscribed = false;  // the host has more workers than CPUs
};

/// The summary's lines: what the worker did and where its time went, and then any advice.
std::vector<std::string> summarise(const SummaryInput& input);

}  // namespace weft::detail
