#include "bench/atomics.hpp"
#include "bench/bench.hpp"
#include "bench/collectives.hpp"
#include "bench/one_sided.hpp"
#include "bench/options.hpp"
#include "bench/report.hpp"
#include "bench/tagged.hpp"
#include "bench/traffic.hpp"
#include "common/command_line.hpp"
#include "common/job.hpp"

#include <algorithm>
#include <functional>
#include <memory>

namespace tool::bench {
namespace {

constexpr Seconds default_time{0.5};

/// The sizes that a test takes.
struct Sizes {
    std::size_t usual = 8;
    bool (*takes)(std::size_t) = [](std::size_t /*size*/) { return true; };  // null if it carries no data
    const char* rule = "";
};

struct Test {
    std::string name;
    std::string summary;
    Sizes sizes;
    std::function<Result(Bench&, const Options&, std::size_t)> measure;
};

/// Warms up, and returns how many iterations to time.
std::uint64_t prepare(Bench& bench, const Options& options, const std::function<void(std::uint64_t)>& work) {
    const std::uint64_t iterations = options.iterations ? *options.iterations : bench.calibrate(work, default_time);
    bench.time([&] { work(options.warmup.value_or(std::clamp<std::uint64_t>(iterations / 10, 1, 1000))); });
    return iterations;
}

/// `steps(count, histogram)` takes one step at a time, and the latency is that of one of its `legs`.
Latency time_steps(Bench& bench, const Options& options, int legs,
                   const std::function<void(std::uint64_t, Histogram*)>& steps) {
    const std::uint64_t timed = prepare(bench, options, [&](std::uint64_t count) { steps(count, nullptr); });
    const double mean = bench.time([&] { steps(timed, nullptr); }).count() / static_cast<double>(timed) / legs;

    const auto histogram = std::make_unique<Histogram>();
    bench.time([&] { steps(timed, histogram.get()); });
    const auto quantile_us = [&](double fraction) { return histogram->quantile(fraction) / 1e3 / legs; };
    return {timed, mean * 1e6, quantile_us(0.5), quantile_us(0.99), quantile_us(0.999)};
}

Result measure_latency(Bench& bench, const Options& options, std::size_t size) {
    PingPong traffic(bench, size, options.verify);
    const Latency latency = time_steps(bench, options, 2, std::bind_front(&PingPong::run, &traffic));
    return {size, latency.iterations, 1e6 / latency.mean_us, latency};
}

template <class Kind>
Result measure_operation(Bench& bench, const Options& options, const Shape& shape) {
    Kind operation(bench, shape);
    const Latency latency = time_steps(bench, options, Kind::legs, std::bind_front(&Kind::one_by_one, &operation));
    const std::uint64_t timed = prepare(bench, options, [&](std::uint64_t count) { operation.stream(count); });
    const Seconds elapsed = bench.time([&] { operation.stream(timed); });
    return {shape.size, timed, static_cast<double>(timed) / elapsed.count(), latency};
}

template <class Kind>
auto operation_test(std::uint64_t default_window) {
    return [=](Bench& bench, const Options& options, std::size_t size) {
        return measure_operation<Kind>(bench, options, {size, options.window.value_or(default_window), options.verify});
    };
}

Result measure_atomic(Bench& bench, const Options& options, std::size_t size) {
    if (size == sizeof(std::uint32_t)) return operation_test<Atomics<std::uint32_t>>(no_window)(bench, options, size);
    return operation_test<Atomics<std::uint64_t>>(no_window)(bench, options, size);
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
    const Sizes words{.takes = [](std::size_t size) { return size == 4 || size == 8; }, .rule = "4 or 8 bytes"};
    const Sizes arrays{.takes = [](std::size_t size) { return size % sizeof(Allreduces::Value) == 0; },
                       .rule = "a multiple of 4 bytes"};
    return {
        {"latency", "ping-pong of active messages: half the round trip", {}, measure_latency},
        {"rate", "a one-way stream, with a send and a handler call for each message", {}, stream_test(false, 0)},
        {"bandwidth", "windows of large messages into the receiver's own buffer", {1U << 20}, stream_test(false, 64)},
        {"incast", "every other rank floods rank 0", {}, stream_test(true, 0)},
        {"tagged", "half a round trip, and the rate into posted receives", {}, operation_test<TaggedMessages>(64)},
        {"put", "the time until a put is visible at its target, and the rate", {}, operation_test<Puts>(64)},
        {"get", "the time until a get has its data, and the rate", {}, operation_test<Gets>(64)},
        {"atomic", "the time of a fetching add, and the rate of adds that do not fetch", words, measure_atomic},
        {"barrier", "the time and rate of barriers of all ranks", {0, nullptr}, operation_test<Barriers>(1)},
        {"allreduce", "the time and rate of sums over all ranks", arrays, operation_test<Allreduces>(1)},
    };
}

std::vector<std::size_t> choose_sizes(const Test& test, const Options& options) {
    if (options.sizes.empty() || test.sizes.takes == nullptr) return {test.sizes.usual};
    std::vector<std::size_t> sizes;
    for (const std::size_t size : options.sizes) {
        if (test.sizes.takes(size)) {
            sizes.push_back(size);
        } else if (!options.all_sizes) {
            throw WrongUse(fmt::format("-S: {} takes {}, not {}", test.name, test.sizes.rule, size));
        }
    }
    return sizes;
}

void run(const Test& test, const Options& options) {
    const std::vector<std::size_t> sizes = choose_sizes(test, options);
    Bench bench(options.runtime, options.own_epoll);
    if (bench.runtime().size() < 2) {
        throw WrongUse(fmt::format("this test needs two ranks or more: weft-run -n 2 weft-bench {}", test.name));
    }
    Report report(test.name, bench.runtime().provider().provider, bench.runtime().size(), options.json);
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
                   "  weft-run -n 2 weft-bench put -S 8,1m -W 16\n"
                   "  weft-run -n 5 weft-bench allreduce -S 4,64k -v\n"
                   "  weft-run -n 8 weft-bench incast --delay 1us -I 100000");
    };
    return tool::main("weft-bench", argc, argv, tool::is_first_rank(), declare, [&](const CLI::App& /*app*/) {
        run(*std::find_if(tests.begin(), tests.end(), [&](const Test& test) { return test.name == options.test; }),
            options);
        return 0;
    });
}
