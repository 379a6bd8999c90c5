#pragma once

#include "common/start.hpp"

#include <weft/options.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace CLI {
class App;
}

namespace tool::bench {

/// The options of the test, which a server takes from its client.
struct Plan {
    std::vector<std::size_t> sizes;           // empty: the test's own
    bool all_sizes = false;                   // those of `sizes` that the test takes
    std::optional<std::uint64_t> iterations;  // empty: as many as take `duration`
    std::optional<std::chrono::nanoseconds> duration;
    std::optional<std::uint64_t> warmup;
    std::optional<std::uint64_t> window;
    std::optional<std::uint32_t> clients;
    std::chrono::nanoseconds delay{};
    std::optional<weft::Wait> wait;
    bool own_epoll = false;
    bool verify = false;
    std::map<std::string, std::string> given;  // the text of each, by its long flag

    [[nodiscard]] std::uint64_t warmup_before(std::uint64_t timed) const {
        return warmup.value_or(std::clamp<std::uint64_t>(timed / 10, 1, 1000));
    }
};

struct Options {
    std::string test;
    Start start;
    weft::Fabric fabric;
    Plan plan;
    std::uint16_t threads = 1;
    bool json = false;
};

void declare_options(CLI::App& app, Options& options, const std::vector<std::string>& tests);

/// For `read_plan`, which checks it as the command line is checked, and throws if it is bad.
std::string write_plan(const Plan& plan);
Plan read_plan(std::string_view text);

}  // namespace tool::bench
