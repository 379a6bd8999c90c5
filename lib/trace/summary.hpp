#pragma once

#include "trace/recorder.hpp"

#include <weft/options.hpp>
#include <weft/statistics.hpp>

#include <string>
#include <vector>

namespace weft::detail {

/// What is known of a worker at its end.
struct Account {
    const Statistics& counts;
    const TimeSpent& spent;
    const Settings& settings;
    bool crowded = false;  // the host has more workers than CPUs
};

/// Lines for a person: what the worker did and where its time went, and then any advice.
std::vector<std::string> summarise(const Account& account);

}  // namespace weft::detail
