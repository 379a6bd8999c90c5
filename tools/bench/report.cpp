#include "bench/report.hpp"

#include "common/output.hpp"
#include "common/text.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

namespace tool::bench {
namespace {

constexpr std::array csv_columns{"test",        "provider",      "ranks",
                                 "size",        "iterations",    "messages_per_s",
                                 "bytes_per_s", "max_rss_bytes", "latency_iterations",
                                 "mean_us",     "p50_us",        "p99_us",
                                 "p999_us",     "threads",       "clients",
                                 "window",      "round_trips",   "from",
                                 "to",          "from_host",     "to_host",
                                 "slow"};

template <class Field>
std::string csv_line(Field field) {
    std::string line;
    for (const char* const column : csv_columns) line += field(column) + ',';
    line.pop_back();
    return line;
}

Json fields_of(const std::string& test, const std::string& provider, std::uint32_t ranks, const Result& result) {
    Json line{{"test", test},
              {"provider", provider},
              {"ranks", ranks},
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
    return line;
}

std::string heading_of(const Result& result) {
    std::string text = fmt::format("{:>11} {:>11}", "bytes", "iterations");
    if (result.latency) text += fmt::format(" {:>10} {:>10} {:>10} {:>10}", "mean us", "p50 us", "p99 us", "p99.9 us");
    if (result.load) text += fmt::format(" {:>10}", "Mops/s");
    return text + fmt::format(" {:>12} {:>10} {:>8}", "messages/s", "MB/s", "RSS MiB");
}

std::string row_of(const Result& result) {
    std::string text = fmt::format("{:>11} {:>11}", result.size, result.iterations);
    if (const auto& latency = result.latency) {
        text += fmt::format(" {:>10.2f} {:>10.2f} {:>10.2f} {:>10.2f}", latency->mean_us, latency->p50_us,
                            latency->p99_us, latency->p999_us);
    }
    if (result.load) text += fmt::format(" {:>10.3f}", result.messages_per_s / 1e6);
    return text + fmt::format(" {:>12.0f} {:>10.2f} {:>8.1f}", result.messages_per_s,
                              result.messages_per_s * static_cast<double>(result.size) / 1e6,
                              static_cast<double>(result.max_rss_bytes) / (1U << 20));
}

void print_slow_links(const std::vector<Link>& links) {
    std::map<std::string, std::pair<std::size_t, std::size_t>> slow_of_all;  // each host's links to other hosts
    std::size_t slow = 0;
    for (const Link& link : links) {
        for (const std::string& host : {link.from_host, link.to_host}) {
            if (link.from_host == link.to_host) continue;
            slow_of_all[host].first += link.is_slow() ? 1U : 0U;
            ++slow_of_all[host].second;
        }
        if (!link.is_slow()) continue;
        ++slow;
        fmt::print("# slow: rank {} on {} with rank {} on {} takes {:.1f} times as long as usual\n", link.from,
                   printable(link.from_host), link.to, printable(link.to_host), link.slowdown);
    }
    for (const auto& [host, counts] : slow_of_all) {
        if (counts.first == counts.second) fmt::print("# every link of {} to another host is slow\n", printable(host));
    }
    fmt::print("# slow links: {} of {}\n", slow, links.size());
}

}  // namespace

Report::Report(const Options& options, std::string provider, std::uint32_t ranks)
    : test_(options.test),
      provider_(std::move(provider)),
      ranks_(ranks),
      json_(options.json),
      table_(!options.json && options.csv != "-") {
    if (options.csv) csv_.emplace(*options.csv, csv_line([](const char* column) { return std::string(column); }));
}

void Report::announce(std::size_t size, std::size_t index, std::size_t count) {
    show_status(fmt::format("measuring {} bytes ({} of {})", size, index + 1, count));
}

void Report::store(const Json& fields) {
    if (json_) print_json(fields);
    if (!csv_) return;
    const auto field = [&](const char* column) -> std::string {
        if (!fields.contains(column)) return "";
        return fields[column].is_string() ? CsvFile::field(fields[column].get<std::string>()) : fields[column].dump();
    };
    csv_->write(csv_line(field) + '\n');
}

void Report::add(const Result& result) {
    show_status("");
    store(fields_of(test_, provider_, ranks_, result));
    if (!table_) return;
    if (!std::exchange(has_heading_, true)) {
        fmt::print("# {} over {}, {} ranks", test_, provider_, ranks_);
        if (const auto& load = result.load) {
            fmt::print(", server threads {}, clients {}, window {}", load->threads, load->clients, load->window);
        }
        fmt::print("\n{}\n", heading_of(result));
    }
    fmt::print("{}\n", row_of(result));
    static_cast<void>(std::fflush(stdout));
}

void Report::add(const std::vector<Link>& links) {
    show_status("");
    for (const Link& link : links) {
        Json fields = fields_of(test_, link.provider, ranks_, link.result);
        fields.update({{"from", link.from},
                       {"to", link.to},
                       {"from_host", link.from_host},
                       {"to_host", link.to_host},
                       {"slow", link.is_slow()}});
        store(fields);
    }
    if (!table_) return;
    fmt::print("# {} between each pair of {} ranks\n{:>6} {:>6} {}  {}\n", test_, ranks_, "from", "to",
               heading_of(links.front().result), "provider");
    for (const Link& link : links)
        fmt::print("{:>6} {:>6} {}  {}\n", link.from, link.to, row_of(link.result), link.provider);
    print_slow_links(links);
    static_cast<void>(std::fflush(stdout));
}

void Report::finish() {
    if (csv_) csv_->close();
}

}  // namespace tool::bench
