#include "bench/bench.hpp"
#include "bench/traffic.hpp"
#include "common/command_line.hpp"
#include "common/job.hpp"
#include "compare/bare_endpoint.hpp"

#include <algorithm>
#include <functional>
#include <vector>

namespace tool::compare {
namespace {

using bench::Bench;
using bench::Seconds;
using Work = std::function<void(std::uint64_t)>;

constexpr std::size_t payload_size = 8;

struct Plan {
    weft::Options runtime;
    int rounds = 41;
    bool json = false;
};

/// Seconds for each iteration, in every round.
struct Times {
    std::vector<double> weft;
    std::vector<double> bare;
};

// The machine's speed drifts, so the two take short turns, and each goes first in every other round.
Times alternate(Bench& bench, int rounds, const Work& weft, const Work& bare) {
    constexpr Seconds turn{0.05};
    const std::uint64_t weft_count = bench.calibrate(weft, turn);
    const std::uint64_t bare_count = bench.calibrate(bare, turn);
    const auto each = [&](const Work& work, std::uint64_t count) {
        return bench.time([&] { work(count); }).count() / static_cast<double>(count);
    };
    Times times;
    for (int round = 0; round < rounds; ++round) {
        if (round % 2 == 0) times.weft.push_back(each(weft, weft_count));
        times.bare.push_back(each(bare, bare_count));
        if (round % 2 != 0) times.weft.push_back(each(weft, weft_count));
    }
    return times;
}

double quantile(std::vector<double> values, double fraction) {
    std::sort(values.begin(), values.end());
    return values[static_cast<std::size_t>(fraction * static_cast<double>(values.size() - 1))];
}

void report(Bench& bench, const Plan& plan, const char* test, const char* unit, const Times& times,
            double (*convert)(double)) {
    if (bench.rank() != 0) return;
    std::vector<double> ratios;
    ratios.reserve(times.weft.size());
    for (std::size_t round = 0; round < times.weft.size(); ++round) {
        ratios.push_back(convert(times.weft[round]) / convert(times.bare[round]));
    }
    const double weft = convert(quantile(times.weft, 0.5));
    const double bare = convert(quantile(times.bare, 0.5));
    if (!plan.json) {
        fmt::print("{:<16}{:>10.3f}{:>10.3f}{:>12.3f}   {:.3f} to {:.3f}\n", fmt::format("{}, {}", test, unit), weft,
                   bare, quantile(ratios, 0.5), quantile(ratios, 0.25), quantile(ratios, 0.75));
        return;
    }
    print_json({{"test", test},
                {"provider", bench.runtime().provider().provider},
                {"libfabric", weft::libfabric_version()},
                {"unit", unit},
                {"weft", weft},
                {"bare", bare},
                {"ratio", quantile(ratios, 0.5)},
                {"ratio_p25", quantile(ratios, 0.25)},
                {"ratio_p75", quantile(ratios, 0.75)}});
}

void connect(Bench& bench, BareEndpoint& bare) {
    constexpr weft::Message<weft::Bytes> address{100};
    bench.worker().on(address, [&](weft::Peer /*source*/, weft::Bytes bytes) { bare.connect(bytes); });
    bench.worker().send(weft::Rank(1 - bench.rank()), address, bare.address());
    bench.worker().quiesce();
}

Times compare_latency(Bench& bench, BareEndpoint& bare, int rounds) {
    bench::PingPong traffic(bench, payload_size, false);
    const bool leads = bench.rank() == 0;
    const auto bare_trips = [&](std::uint64_t count) {
        for (; count != 0; --count) {
            if (leads) bare.send();
            bare.receive(1);
            if (!leads) bare.send();
        }
    };
    return alternate(bench, rounds, [&](std::uint64_t count) { traffic.run(count); }, bare_trips);
}

Times compare_rate(Bench& bench, BareEndpoint& bare, int rounds) {
    bench::Stream traffic(bench, payload_size, false, {});
    const bool sends = bench.rank() == 0;
    const auto bare_stream = [&](std::uint64_t count) {
        if (!sends) bare.receive(count);
        for (std::uint64_t left = sends ? count : 1; left != 0; --left) bare.send();
        if (sends) bare.receive(1);
    };
    return alternate(bench, rounds, [&](std::uint64_t count) { traffic.run(count); }, bare_stream);
}

void run(const Plan& plan) {
    Bench bench(plan.runtime, false);
    if (bench.runtime().size() != 2) throw WrongUse("it needs exactly two ranks: weft-run -n 2 weft-compare");
    BareEndpoint bare(bench.runtime().provider());
    connect(bench, bare);
    if (bench.rank() == 0 && !plan.json) {
        fmt::print("# {}-byte messages over {}, libfabric {}: medians of {} rounds\n", payload_size,
                   bench.runtime().provider().provider, weft::libfabric_version(), plan.rounds);
        fmt::print("{:<16}{:>10}{:>10}{:>12}   {}\n", "", "weft", "bare", "weft/bare", "quartiles");
    }
    report(bench, plan, "latency", "us", compare_latency(bench, bare, plan.rounds),
           [](double s) { return s / 2 * 1e6; });
    report(bench, plan, "rate", "M/s", compare_rate(bench, bare, plan.rounds), [](double s) { return 1e-6 / s; });
    bench.runtime().close();
}

}  // namespace
}  // namespace tool::compare

int main(int argc, char** argv) {
    tool::compare::Plan plan;
    const auto declare = [&](CLI::App& app) {
        app.description("Measures weft beside a bare libfabric loop, in the same two processes and in turns.");
        tool::add_fabric_options(app, plan.runtime.fabric);
        app.add_option("--rounds", plan.rounds, "Turns for each")->check(CLI::Range(1, 10000));
        app.add_flag("--json", plan.json, "One JSON object a line");
        app.footer("Example:\n  weft-run -n 2 weft-compare -p tcp");
    };
    return tool::main("weft-compare", argc, argv, tool::is_first_rank(), declare, [&](const CLI::App& /*app*/) {
        tool::compare::run(plan);
        return 0;
    });
}
