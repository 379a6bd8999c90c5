#include "bench/bench.hpp"
#include "bench/options.hpp"
#include "bench/report.hpp"
#include "bench/traffic.hpp"
#include "common/command_line.hpp"
#include "common/job.hpp"

#include <algorithm>
#include <functional>
#include <memory>

namespace tool::bench {
namespace {

constexpr Seconds default_time{0.5};

struct Test {
    std::string name;
    std::string summary;
    std::vector<std::size_t> sizes;
    std::function<Result(Bench&, const Options&, std::size_t)> measure;
};

/// Warms up, and returns how many iterations to time.
std::uint64_t prepare(Bench& bench, const Options& options, const std::function<void(std::uint64_t)>& work) {
    const std::uint64_t iterations = options.iterations ? *options.iterations : bench.calibrate(work, default_time);
    bench.time([&] { work(options.warmup.value_or(std::clamp<std::uint64_t>(iterations / 10, 1, 1000))); });
    return iterations;
}

Result measure_latency(Bench& bench, const Options& options, std::size_t size) {
    PingPong traffic(bench, size, options.verify);
    const std::uint64_t trips = prepare(bench, options, [&](std::uint64_t count) { traffic.run(count); });
    const double one_way = bench.time([&] { traffic.run(trips); }).count() / static_cast<double>(trips) / 2;

    const auto histogram = std::make_unique<Histogram>();
    bench.time([&] { traffic.run(trips, histogram.get()); });
    const auto one_way_us = [&](double fraction) { return histogram->quantile(fraction) / 2e3; };
    return {size, trips, 1 / one_way, Latency{one_way * 1e6, one_way_us(0.5), one_way_us(0.99), one_way_us(0.999)}};
}

auto stream_test(bool incast, std::uint64_t default_window) {
    return [=](Bench& bench, const Options& options, std::size_t size) -> Result {
        Stream traffic(bench, size, options.verify, {incast, options.window.value_or(default_window), options.delay});
        const std::uint64_t messages = prepare(bench, options, [&](std::uint64_t count) { traffic.run(count); });
        const Seconds elapsed = bench.time([&] { traffic.run(messages); });
        return {size, messages, static_cast<double>(messages) * traffic.senders() / elapsed.count()};
    };
}

std::vector<Test> all_tests() {
    return {
        {"latency", "ping-pong of active messages: half the round trip", {8}, measure_latency},
        {"rate", "a one-way stream, with a send and a handler call for each message", {8}, stream_test(false, 0)},
        {"bandwidth", "windows of large messages into the receiver's own buffer", {1U << 20}, stream_test(false, 64)},
        {"incast", "every other rank floods rank 0", {8}, stream_test(true, 0)},
    };
}

void run(const Test& test, const Options& options) {
    Bench bench(options.runtime, options.own_epoll);
    if (bench.runtime().size() < 2) {
        throw WrongUse(fmt::format("this test needs two ranks or more: weft-run -n 2 weft-bench {}", test.name));
    }
    Report report(test.name, bench.runtime().provider().provider, bench.runtime().size(), options.json);
    const std::vector<std::size_t>& sizes = options.sizes.empty() ? test.sizes : options.sizes;
    for (std::size_t index = 0; index < sizes.size(); ++index) {
        if (bench.rank() == 0) Report::announce(sizes[index], index, sizes.size());
        Result result;
        try {
            result = test.measure(bench, options, sizes[index]);
        } catch (const std::bad_alloc&) {
            throw std::runtime_error(fmt::format("there is not enough memory for messages of {} bytes", sizes[index]));
        }
        result.max_rss_bytes = bench.peak_resident_bytes();
        if (bench.rank() == 0) report.add(result);
    }
    bench.runtime().close();
}

}  // namespace
}  // namespace tool::bench

int main(int argc, char** argv) {
    using namespace tool::bench;
    std::vector<Test> tests;
    Options options;
    const auto declare = [&](CLI::App& app) {
        tests = all_tests();
        std::vector<std::string> names;
        std::string footer = "Tests:\n";
        for (const Test& test : tests) {
            names.push_back(test.name);
            footer += fmt::format("  {:<11}{}\n", test.name, test.summary);
        }
        app.description("Measures weft between the ranks of a job.");
        declare_options(app, options, names);
        app.footer(footer +
                   "\nExamples:\n"
                   "  weft-run -n 2 weft-bench latency -S 0,8,4k -c spin\n"
                   "  weft-run -n 2 weft-bench bandwidth -p shm -S all -v --json\n"
                   "  weft-run -n 8 weft-bench incast --delay 1us -I 100000");
    };
    return tool::main("weft-bench", argc, argv, tool::is_first_rank(), declare, [&](const CLI::App& /*app*/) {
        run(*std::find_if(tests.begin(), tests.end(), [&](const Test& test) { return test.name == options.test; }),
            options);
        return 0;
    });
}
