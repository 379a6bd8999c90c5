#pragma once

#include <weft/options.hpp>

#include <CLI/CLI.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tool::bench {

struct Options {
    std::string test;
    weft::Options runtime;
    std::vector<std::size_t> sizes;           // empty: the test's own
    bool all_sizes = false;                   // those of `sizes` that the test takes
    std::optional<std::uint64_t> iterations;  // empty: as many as take half a second
    std::optional<std::uint64_t> warmup;
    std::optional<std::uint64_t> window;
    std::chrono::nanoseconds delay{};
    bool own_epoll = false;
    bool verify = false;
    bool json = false;
};

void declare_options(CLI::App& app, Options& options, const std::vector<std::string>& tests);

/// Powers of two.
std::vector<std::size_t> sizes_between(std::size_t least, std::size_t most);

}  // namespace tool::bench
