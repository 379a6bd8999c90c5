#pragma once

#include "common/csv_file.hpp"
#include "probe/clock_fit.hpp"
#include "probe/spool.hpp"

#include <optional>
#include <string>
#include <string_view>

namespace tool::probe {

/// Writes a CSV row for each sample.
class Csv {
public:
    explicit Csv(const std::string& path);

    /// If no line fits the clocks, the one-way delays are left empty.
    void finish(const Spool& samples, const std::optional<ClockLine>& line, std::string_view timestamps);

private:
    CsvFile file_;
};

}  // namespace tool::probe
