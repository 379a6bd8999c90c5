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

/// What was on an echo server.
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

/// Prints each result as it comes, as a table or as JSON.
class Report {
public:
    Report(std::string test, std::string provider, std::uint32_t ranks, bool json);

    /// Says on a terminal what is being measured, until the next result.
    static void announce(std::size_t size, std::size_t index, std::size_t count);
    void add(const Result& result);

private:
    void print_heading(const Result& first) const;
    static void print_row(const Result& result);

    std::string test_;
    std::string provider_;
    std::uint32_t ranks_;
    bool json_;
    bool has_heading_ = false;
};

}  // namespace tool::bench
