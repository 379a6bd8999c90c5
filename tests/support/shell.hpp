#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

namespace test {

struct Outcome {
    int status = 0;
    std::string output;
    std::string errors;

    [[nodiscard]] std::vector<std::string> lines() const;
    [[nodiscard]] std::vector<nlohmann::json> json() const;
};

/// Runs a bash script with a deadline, in a scratch folder. The test's PATH has the tools and examples.
Outcome shell(const std::string& script);

/// The same, and requires that it succeeds with nothing on standard error.
Outcome shell_ok(const std::string& script);

/// Sanitizers make memory, allocations and CPU time mean something else.
bool sanitized();

}  // namespace test
