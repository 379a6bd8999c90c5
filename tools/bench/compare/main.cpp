// weft-compare times two of weft-bench's workloads in turns, in the same two processes.

#include "bench/compare/libfabric.hpp"
#include "bench/compare/threads.hpp"
#include "common/command_line.hpp"
#include "common/fabric_options.hpp"
#include "common/launcher.hpp"
#include "common/output.hpp"

#include <algorithm>
#include <string>
#include <vector>

namespace tool::bench {
namespace {

struct Request {
    weft::Options runtime;
    std::vector<std::string> names;  // empty means all
    int rounds = 41;
    bool json = false;
};

struct Metric {
    const char* unit;
    Shape shape;
    bool is_latency;
    double (*of_iteration)(double seconds);
};

constexpr Shape large{.size = std::size_t{1} << 20, .window = 64};
constexpr Metric one_way{"us", {.size = 8}, true, [](double seconds) { return seconds / 2 * 1e6; }};
constexpr Metric rate{"M/s", {.size = 8}, false, [](double seconds) { return 1e-6 / seconds; }};
constexpr Metric bandwidth{"GB/s", large, false,
                           [](double seconds) { return 1e-9 * large.size * large.window / seconds; }};

struct Comparison {
    std::string name;  // of weft's test, but for "threads"
    const char* summary;
    const char* against;
    const char* baseline_test;
    bool baseline_is_bare;
    Metric metric;
};

std::vector<Comparison> all_comparisons() {
    return {
        {"latency", "half a round trip of 8-byte active messages", "fi_inject", "latency", true, one_way},
        {"rate", "a stream of 8-byte active messages", "fi_inject", "rate", true, rate},
        {"tagged", "half a round trip of 8-byte tagged messages", "active messages", "latency", false, one_way},
        {"put", "windows of 64 puts of 1 MiB", "fi_write", "bandwidth", true, bandwidth},
        {"get", "windows of 64 gets of 1 MiB", "fi_read", "get", true, bandwidth},
        {"atomic", "a stream of 64-bit adds that do not fetch", "active messages", "rate", false, rate},
        {"threads", "a stream of 8-byte active messages between two threads", "two processes", "rate", false, rate},
    };
}

/// The seconds that an iteration took, in each round.
struct Times {
    std::vector<double> weft;
    std::vector<double> baseline;
};

/// Where the metric has a window, an iteration is one whole window.
Timed prepare(Backend& backend, const Test& test, const Metric& metric) {
    const std::uint64_t batch = metric.shape.window == no_window ? 1 : metric.shape.window;
    return [&, batch, workload = test.make(backend, metric.shape)](std::uint64_t count) {
        return backend.time(
            [&] { metric.is_latency ? workload.one_by_one(count, nullptr) : workload.stream(count * batch); });
    };
}

// The machine's speed drifts, so the two sides take short turns, and each goes first in every other round.
Times alternate(int rounds, const Timed& weft, const Timed& baseline) {
    constexpr Seconds turn{0.05};
    const std::uint64_t weft_count = calibrate(weft, turn);
    const std::uint64_t baseline_count = calibrate(baseline, turn);
    const auto each = [](const Timed& run, std::uint64_t count) {
        return run(count).count() / static_cast<double>(count);
    };
    Times times;
    for (int round = 0; round < rounds; ++round) {
        if (round % 2 == 0) times.weft.push_back(each(weft, weft_count));
        times.baseline.push_back(each(baseline, baseline_count));
        if (round % 2 != 0) times.weft.push_back(each(weft, weft_count));
    }
    return times;
}

// The libfabric back end is also one for weft, so it serves both sides.
Times compare(LibfabricBackend& backend, const Comparison& comparison, int rounds) {
    const std::vector<Test> tests = weft_tests();
    const std::vector<Test> baselines = comparison.baseline_is_bare ? libfabric_tests() : tests;
    const Timed baseline = prepare(backend, find_test(baselines, comparison.baseline_test), comparison.metric);
    if (comparison.name != "threads") {
        return alternate(rounds, prepare(backend, find_test(tests, comparison.name), comparison.metric), baseline);
    }
    Times times;
    with_two_threads(backend, comparison.metric.shape,
                     [&](const Timed& threads) { times = alternate(rounds, threads, baseline); });
    return times;
}

double quantile(std::vector<double> values, double fraction) {
    std::sort(values.begin(), values.end());
    return values[static_cast<std::size_t>(fraction * static_cast<double>(values.size() - 1))];
}

void report(const WeftBackend& backend, const Request& request, const Comparison& comparison, const Times& times) {
    std::vector<double> ratios;
    ratios.reserve(times.weft.size());
    for (std::size_t round = 0; round < times.weft.size(); ++round) {
        ratios.push_back(comparison.metric.of_iteration(times.weft[round]) /
                         comparison.metric.of_iteration(times.baseline[round]));
    }
    const double weft = comparison.metric.of_iteration(quantile(times.weft, 0.5));
    const double baseline = comparison.metric.of_iteration(quantile(times.baseline, 0.5));
    if (!request.json) {
        fmt::print("{:<14}{:<16}{:>10.3f}{:>10.3f}{:>10.3f}   {:.3f} to {:.3f}\n",
                   fmt::format("{}, {}", comparison.name, comparison.metric.unit), comparison.against, weft, baseline,
                   quantile(ratios, 0.5), quantile(ratios, 0.25), quantile(ratios, 0.75));
        static_cast<void>(std::fflush(stdout));
        return;
    }
    print_json({{"test", comparison.name},
                {"against", comparison.against},
                {"provider", backend.provider().provider},
                {"libfabric", weft::libfabric_version()},
                {"unit", comparison.metric.unit},
                {"weft", weft},
                {"baseline", baseline},
                {"ratio", quantile(ratios, 0.5)},
                {"ratio_p25", quantile(ratios, 0.25)},
                {"ratio_p75", quantile(ratios, 0.75)}});
}

void run(const Request& request) {
    weft::Options options = request.runtime;
    options.settings.local = weft::Local::off;  // the baselines are libfabric's
    weft::Runtime runtime(options);
    if (runtime.size() != 2) throw WrongUse("it needs exactly two ranks: weft-run -n 2 weft-compare");
    Waiter waiter(runtime.worker());
    JobTeam team(waiter);
    LibfabricBackend backend(runtime, team);
    if (backend.rank() == 0 && !request.json) {
        fmt::print("# over {}, libfabric {}: medians of {} rounds\n", backend.provider().provider,
                   weft::libfabric_version(), request.rounds);
        fmt::print("{:<14}{:<16}{:>10}{:>10}{:>10}   {}\n", "", "against", "weft", "baseline", "ratio", "quartiles");
    }
    for (const Comparison& comparison : all_comparisons()) {
        if (!request.names.empty() && std::count(request.names.begin(), request.names.end(), comparison.name) == 0)
            continue;
        const Times times = compare(backend, comparison, request.rounds);
        if (backend.rank() == 0) report(backend, request, comparison, times);
    }
    runtime.close();
}

void declare(CLI::App& app, Request& request) {
    std::vector<std::string> names;
    std::string footer = "Comparisons:\n";
    for (const Comparison& comparison : all_comparisons()) {
        names.push_back(comparison.name);
        footer += fmt::format("  {:<9}{}, against {}\n", comparison.name, comparison.summary, comparison.against);
    }
    app.description(
        "Measures weft beside a bare libfabric loop, or beside its own active messages, in the same two processes and "
        "in turns.");
    app.add_option("COMPARISON", request.names, "Which to run (default: all)")->check(CLI::IsMember(names));
    add_fabric_options(app, request.runtime.fabric);
    app.add_option("--rounds", request.rounds, "Turns for each")->check(CLI::Range(1, 10000));
    app.add_flag("--json", request.json, "One JSON object a line");
    app.footer(footer +
               "\nExamples:\n"
               "  weft-run -n 2 weft-compare -p tcp\n"
               "  weft-run -n 2 weft-compare put get -p tcp --rounds 101 --json");
}

}  // namespace
}  // namespace tool::bench

int main(int argc, char** argv) {
    tool::bench::Request request;
    const auto declare = [&](CLI::App& app) { tool::bench::declare(app, request); };
    return tool::main("weft-compare", argc, argv, tool::is_first_rank(), declare, [&](const CLI::App& /*app*/) {
        tool::bench::run(request);
        return 0;
    });
}
