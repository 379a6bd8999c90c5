#include "bench/bench.hpp"
#include "common/command_line.hpp"
#include "common/fabric_options.hpp"
#include "common/launcher.hpp"
#include "common/output.hpp"
#include "compare/comparisons.hpp"

#include <algorithm>
#include <string>
#include <vector>

namespace tool::compare {
namespace {

using bench::Bench;

struct Plan {
    weft::Options runtime;
    std::vector<std::string> names;  // empty: all
    int rounds = 41;
    bool json = false;
};

double quantile(std::vector<double> values, double fraction) {
    std::sort(values.begin(), values.end());
    return values[static_cast<std::size_t>(fraction * static_cast<double>(values.size() - 1))];
}

void report(const Bench& bench, const Plan& plan, const Comparison& comparison, const Times& times) {
    std::vector<double> ratios;
    ratios.reserve(times.weft.size());
    for (std::size_t round = 0; round < times.weft.size(); ++round) {
        ratios.push_back(comparison.in_unit(times.weft[round]) / comparison.in_unit(times.baseline[round]));
    }
    const double weft = comparison.in_unit(quantile(times.weft, 0.5));
    const double baseline = comparison.in_unit(quantile(times.baseline, 0.5));
    if (!plan.json) {
        fmt::print("{:<14}{:<16}{:>10.3f}{:>10.3f}{:>10.3f}   {:.3f} to {:.3f}\n",
                   fmt::format("{}, {}", comparison.name, comparison.unit), comparison.against, weft, baseline,
                   quantile(ratios, 0.5), quantile(ratios, 0.25), quantile(ratios, 0.75));
        static_cast<void>(std::fflush(stdout));
        return;
    }
    print_json({{"test", comparison.name},
                {"against", comparison.against},
                {"provider", bench.provider().provider},
                {"libfabric", weft::libfabric_version()},
                {"unit", comparison.unit},
                {"weft", weft},
                {"baseline", baseline},
                {"ratio", quantile(ratios, 0.5)},
                {"ratio_p25", quantile(ratios, 0.25)},
                {"ratio_p75", quantile(ratios, 0.75)}});
}

void run(const Plan& plan) {
    weft::Options options = plan.runtime;
    options.settings.local = weft::Local::off;  // the baselines are libfabric's
    weft::Runtime runtime(options);
    if (runtime.size() != 2) throw WrongUse("it needs exactly two ranks: weft-run -n 2 weft-compare");
    Waiter waiter(runtime.worker());
    JobTeam team(waiter);
    Bench bench(runtime, team);
    if (bench.rank() == 0 && !plan.json) {
        fmt::print("# over {}, libfabric {}: medians of {} rounds\n", bench.provider().provider,
                   weft::libfabric_version(), plan.rounds);
        fmt::print("{:<14}{:<16}{:>10}{:>10}{:>10}   {}\n", "", "against", "weft", "baseline", "ratio", "quartiles");
    }
    for (const Comparison& comparison : all_comparisons()) {
        if (!plan.names.empty() && std::count(plan.names.begin(), plan.names.end(), comparison.name) == 0) continue;
        const Times times = comparison.measure(bench, plan.rounds);
        if (bench.rank() == 0) report(bench, plan, comparison, times);
    }
    runtime.close();
}

void declare(CLI::App& app, Plan& plan) {
    std::vector<std::string> names;
    std::string footer = "Comparisons:\n";
    for (const Comparison& comparison : all_comparisons()) {
        names.push_back(comparison.name);
        footer += fmt::format("  {:<9}{}, against {}\n", comparison.name, comparison.summary, comparison.against);
    }
    app.description(
        "Measures weft beside a bare libfabric loop, or beside its own active messages, in the same two processes and "
        "in turns.");
    app.add_option("COMPARISON", plan.names, "Which to run (default: all)")->check(CLI::IsMember(names));
    add_fabric_options(app, plan.runtime.fabric);
    app.add_option("--rounds", plan.rounds, "Turns for each")->check(CLI::Range(1, 10000));
    app.add_flag("--json", plan.json, "One JSON object a line");
    app.footer(footer +
               "\nExamples:\n"
               "  weft-run -n 2 weft-compare -p tcp\n"
               "  weft-run -n 2 weft-compare put get -p tcp --rounds 101 --json");
}

}  // namespace
}  // namespace tool::compare

int main(int argc, char** argv) {
    tool::compare::Plan plan;
    const auto declare = [&](CLI::App& app) { tool::compare::declare(app, plan); };
    return tool::main("weft-compare", argc, argv, tool::is_first_rank(), declare, [&](const CLI::App& /*app*/) {
        tool::compare::run(plan);
        return 0;
    });
}
