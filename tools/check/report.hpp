#pragma once

#include "check/check.hpp"
#include "check/finding.hpp"
#include "check/trial.hpp"

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace tool::check {

/// The results, printed as they come. Every rank keeps them, and one prints.
class Report {
public:
    enum class Form : std::uint8_t { silent, table, json };

    Report(Form form, const Checks& checks);

    void announce(const Check& check) const;

    /// Names what the checks run over, from the first links that it is given.
    void introduce(std::span<const Link> links);
    void add(const Check& check, const Outcome& outcome);
    void print_total() const;

    /// Names the checks that failed. Empty if none did.
    [[nodiscard]] std::string complaint() const;

private:
    Form form_;
    std::size_t planned_;
    std::size_t name_width_;
    std::string paths_;
    std::size_t passed_ = 0;
    std::size_t skipped_ = 0;
    std::vector<std::string> failed_;
    Clock::time_point began_ = Clock::now();
};

void print_list(const Checks& checks, bool json);

}  // namespace tool::check
