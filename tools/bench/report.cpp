#include "bench/report.hpp"

#include "common/output.hpp"

#include <utility>

namespace tool::bench {

Report::Report(std::string test, std::string provider, std::uint32_t ranks, bool json)
    : test_(std::move(test)), provider_(std::move(provider)), ranks_(ranks), json_(json) {}

void Report::announce(std::size_t size, std::size_t index, std::size_t count) {
    show_status(fmt::format("measuring {} bytes ({} of {})", size, index + 1, count));
}

void Report::add(const Result& result) {
    show_status("");
    if (!json_) {
        if (!std::exchange(has_heading_, true)) print_heading(result);
        print_row(result);
        return;
    }
    Json line{{"test", test_},
              {"provider", provider_},
              {"ranks", ranks_},
              {"size", result.size},
              {"iterations", result.iterations},
              {"messages_per_s", result.messages_per_s},
              {"bytes_per_s", result.messages_per_s * static_cast<double>(result.size)},
              {"max_rss_bytes", result.max_rss_bytes}};
    if (const auto& latency = result.latency) {
        line.update({{"latency_iterations", latency->iterations},
                     {"mean_us", latency->mean_us},
                     {"p50_us", latency->p50_us},
                     {"p99_us", latency->p99_us},
                     {"p999_us", latency->p999_us}});
    }
    if (const auto& load = result.load) {
        line.update({{"threads", load->threads},
                     {"clients", load->clients},
                     {"window", load->window},
                     {"round_trips", load->round_trips}});
    }
    print_json(line);
}

void Report::print_heading(const Result& first) const {
    fmt::print("# {} over {}, {} ranks", test_, provider_, ranks_);
    if (const auto& load = first.load) {
        fmt::print(", server threads {}, clients {}, window {}", load->threads, load->clients, load->window);
    }
    fmt::print("\n{:>11} {:>11}", "bytes", "iterations");
    if (first.latency) fmt::print(" {:>10} {:>10} {:>10} {:>10}", "mean us", "p50 us", "p99 us", "p99.9 us");
    if (first.load) fmt::print(" {:>10}", "Mops/s");
    fmt::print(" {:>12} {:>10} {:>8}\n", "messages/s", "MB/s", "RSS MiB");
}

void Report::print_row(const Result& result) {
    fmt::print("{:>11} {:>11}", result.size, result.iterations);
    if (const auto& latency = result.latency) {
        fmt::print(" {:>10.2f} {:>10.2f} {:>10.2f} {:>10.2f}", latency->mean_us, latency->p50_us, latency->p99_us,
                   latency->p999_us);
    }
    if (result.load) fmt::print(" {:>10.3f}", result.messages_per_s / 1e6);
    fmt::print(" {:>12.0f} {:>10.2f} {:>8.1f}\n", result.messages_per_s,
               result.messages_per_s * static_cast<double>(result.size) / 1e6,
               static_cast<double>(result.max_rss_bytes) / (1U << 20));
    static_cast<void>(std::fflush(stdout));
}

}  // namespace tool::bench
