#pragma once

#include "bench/options.hpp"
#include "bench/timing.hpp"

#include <cstddef>
#include <functional>
#include <string>
#include <variant>
#include <vector>

// The command line and the sweep over sizes, shared by weft-bench and its builds for MPI and bare libfabric.
namespace tool::bench {

struct Program {
    const char* name = "";
    const char* description = "";
    const char* examples = "";
    std::vector<Test> (*tests)() = nullptr;
    /// Starts the library, and calls `sweep`.
    void (*run)(const Test& test, Options& options) = nullptr;
    bool has_weft_options = false;
};

/// Parses the command line, runs the test that it names, and returns the exit status.
int run_program(const Program& program, int argc, char** argv);

/// Throws `WrongUse` if the plan names a size that the test does not accept.
std::vector<std::size_t> choose_sizes(const Test& test, const Plan& plan);

using Measurement = std::variant<Result, std::vector<Link>>;

struct Sweep {
    std::string provider;
    bool prints = false;  // whether this rank reports the results
    /// Replaces the usual timing loop, for echo and --pairs.
    std::function<Measurement(std::size_t size)> measure = {};
};

/// Collective. Measures and reports each size in turn.
void sweep(Backend& backend, const Test& test, const Options& options, const Sweep& how);

}  // namespace tool::bench
