#pragma once

#include "bench/options.hpp"
#include "bench/result.hpp"
#include "common/csv_file.hpp"
#include "common/output.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tool::bench {

/// Prints each result as it comes, as a table or JSON, and writes it to the CSV file.
class Report {
public:
    Report(const Options& options, std::string provider, std::uint32_t ranks);

    /// Says on a terminal what is being measured, until the next result.
    static void announce(std::size_t size, std::size_t index, std::size_t count);
    void add(const Result& result);
    void add(const std::vector<Link>& links);
    void finish();

private:
    void store(const Json& fields);

    std::string test_;
    std::string provider_;
    std::uint32_t ranks_;
    bool json_;
    bool table_;
    std::optional<CsvFile> csv_;
    bool has_heading_ = false;
};

}  // namespace tool::bench
