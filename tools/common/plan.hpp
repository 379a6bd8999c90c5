#pragma once

#include <weft/options.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tool {

/// The options that every test has. A server takes them from its client.
struct CommonPlan {
    std::vector<std::size_t> sizes;           // empty: the test's own
    bool all_sizes = false;                   // those of `sizes` that the test takes
    std::optional<std::uint64_t> iterations;  // empty: as many as take `duration`
    std::optional<std::chrono::nanoseconds> duration;
    std::optional<std::uint64_t> warmup;
    std::optional<weft::Wait> wait;
    bool own_epoll = false;
    bool verify = false;
    std::map<std::string, std::string> given;  // the text of each, by its long flag

    /// Serialises the options for `read_plan`, as command-line words that each end with a null character.
    [[nodiscard]] std::string written() const {
        std::string text = verify ? std::string("--verify") + '\0' : "";
        for (const auto& [flag, value] : given) text.append(flag).append("=").append(value) += '\0';
        return text;
    }
};

}  // namespace tool
