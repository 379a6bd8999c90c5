#pragma once

#include "common/plan.hpp"
#include "common/start.hpp"

#include <weft/options.hpp>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace CLI {
class App;
}

namespace tool::probe {

struct Plan : CommonPlan {
    static constexpr std::chrono::seconds default_duration{2};
    static constexpr std::chrono::milliseconds default_interval{1};
    static constexpr std::uint64_t default_warmup = 10;

    std::optional<std::chrono::nanoseconds> interval;

    /// The time between probes. A given number of probes is spread over the duration, since a drift takes time to show.
    [[nodiscard]] std::chrono::nanoseconds pace() const noexcept {
        if (interval || !iterations) return interval.value_or(default_interval);
        const auto whole = static_cast<std::uint64_t>(duration.value_or(default_duration).count());
        return std::chrono::nanoseconds(whole / *iterations);
    }
};

struct Options {
    Start start;
    weft::Fabric fabric;
    Plan plan;
    std::optional<weft::Timestamps> timestamps;
    std::optional<std::string> csv;
    bool json = false;
};

void declare_options(CLI::App& app, Options& options);

/// Throws `WrongUse` for options that contradict each other.
void check_options(const Options& options);

/// Parses the options that a client has sent. Throws if they are invalid.
Plan read_plan(std::string_view text);

/// Takes the settings from the options, or else from the environment. Timestamps are never off.
weft::Settings settings_of(const Options& options);

}  // namespace tool::probe
