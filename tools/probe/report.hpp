#pragma once

#include "probe/clock_fit.hpp"
#include "probe/percentiles.hpp"
#include "probe/spool.hpp"

#include <cstdint>
#include <optional>
#include <string_view>

namespace tool::probe {

struct Report {
    /// There is at least one sample.
    Report(const Spool& samples, const std::optional<ClockLine>& fitted);

    void print_json(std::string_view provider, std::string_view timestamps) const;
    void print_table(std::string_view provider, std::string_view timestamps) const;

    std::uint64_t probes = 0;
    Nanoseconds start = 0;
    Nanoseconds duration = 0;
    std::optional<ClockLine> line;
    Percentiles round_trip;
    std::optional<Percentiles> forward;  // these need the line
    std::optional<Percentiles> backward;
};

}  // namespace tool::probe
