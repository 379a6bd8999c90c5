#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace tool::bench {

struct Latency {
    std::uint64_t iterations = 0;
    double mean_us = 0;
    double p50_us = 0;
    double p99_us = 0;
    double p999_us = 0;
};

/// The load on the echo test's server.
struct Load {
    std::uint32_t threads = 0;
    std::uint32_t clients = 0;
    std::uint64_t window = 0;
    std::uint64_t round_trips = 0;  // of all clients
};

struct Result {
    std::size_t size = 0;
    std::uint64_t iterations = 0;
    double messages_per_s = 0;
    std::optional<Latency> latency = {};
    std::optional<Load> load = {};
    std::uint64_t max_rss_bytes = 0;
};

/// The result of one pair of ranks.
struct Link {
    // Latency varies more with the route through the switches. The rate's threshold must catch a link at half its
    // width.
    [[nodiscard]] bool is_slow() const noexcept { return slowdown > (result.latency ? 2 : 1.5); }

    std::uint32_t from = 0;
    std::uint32_t to = 0;
    std::string from_host;
    std::string to_host;
    std::string provider;
    Result result;
    double slowdown = 1;  // against the usual link of its kind
};

}  // namespace tool::bench
