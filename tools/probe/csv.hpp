#pragma once

#include "common/descriptor.hpp"
#include "probe/clock_fit.hpp"
#include "probe/spool.hpp"

#include <optional>
#include <string>
#include <string_view>

namespace tool::probe {

/// A line for each sample. Users store these files, so a column keeps its name and meaning, and new ones go last.
class Csv {
public:
    /// Writes the header at once, so that a bad path fails before the run. "-" is standard output.
    explicit Csv(const std::string& path);

    /// Without a line, the one-way delays are left empty.
    void finish(const Spool& samples, const std::optional<ClockLine>& line, std::string_view timestamps);

private:
    void write(std::string_view text) const;

    std::string failure_;
    Descriptor file_;
};

}  // namespace tool::probe
