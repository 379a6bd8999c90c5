#include "bench/bench.hpp"
#include "bench/echo.hpp"
#include "bench/options.hpp"
#include "bench/pairs.hpp"
#include "bench/report.hpp"
#include "bench/tests.hpp"
#include "common/command_line.hpp"
#include "common/launcher.hpp"
#include "common/session.hpp"

#include <algorithm>
#include <optional>
#include <utility>

namespace tool::bench {
namespace {

std::vector<std::size_t> choose_sizes(const Test& test, const Plan& plan) {
    if (plan.sizes.empty() || test.sizes.takes == nullptr) return {test.sizes.usual};
    std::vector<std::size_t> sizes;
    for (const std::size_t size : plan.sizes) {
        if (test.sizes.takes(size)) {
            sizes.push_back(size);
        } else if (!plan.all_sizes) {
            throw WrongUse(fmt::format("-S: {} takes {}, not {}", test.name, test.sizes.rule, size));
        }
    }
    return sizes;
}

void check_fit(const Test& test, const Plan& plan, std::uint16_t threads) {
    choose_sizes(test, plan);
    if (test.kind != Test::Kind::echo && (plan.clients || threads != 1)) {
        throw WrongUse(fmt::format("--clients and --threads are for echo, not {}", test.name));
    }
}

/// A server keeps its own -c unless the client has one, and its own --clients in any case.
Agenda::Needs adopt(const Test& test, Options& options, std::string_view text) {
    Plan plan = read_plan(text);
    check_fit(test, plan, options.threads);
    if (!plan.wait) plan.own_epoll = options.plan.own_epoll;
    if (options.plan.clients) plan.clients = options.plan.clients;
    options.plan = std::move(plan);
    return {options.plan.wait, test.kind == Test::Kind::echo ? options.plan.clients : 1};
}

/// Rank 0 does. So does echo's server, since which client is rank 0 may be chance, but JSON and CSV come from one
/// process.
bool prints(const Test& test, const Options& options, Session& session) {
    if (test.kind != Test::Kind::echo) return session.team().role() == 0;
    const bool first_has_data = session.team().gather(std::uint8_t{options.json || options.csv}).front() != 0;
    return session.team().role() == 0 || (session.team().role() == session.server() && !first_has_data);
}

void measure_sizes(const Test& test, const Options& options, Session& session) {
    Bench bench(session.runtime(), session.team());
    std::optional<Echo> echo;
    if (test.kind == Test::Kind::echo) echo.emplace(session, options);
    std::optional<Pairs> pairs;
    if (options.pairs) pairs.emplace(session, test, options.plan);
    std::optional<Report> report;
    if (prints(test, options, session)) report.emplace(options, bench.farthest_provider(), bench.ranks());

    const auto measure = [&](std::size_t size) {
        if (pairs) {
            const std::vector<Link> links = pairs->measure(size);
            if (report) report->add(links);
            return;
        }
        Result result = echo ? echo->measure(size) : test.measure(bench, options.plan, size);
        result.max_rss_bytes = bench.peak_resident_bytes();
        if (report) report->add(result);
    };
    const std::vector<std::size_t> sizes = choose_sizes(test, options.plan);
    for (std::size_t index = 0; index < sizes.size(); ++index) {
        if (report) Report::announce(sizes[index], index, sizes.size());
        try {
            measure(sizes[index]);
        } catch (const std::bad_alloc&) {
            throw std::runtime_error(fmt::format("there is not enough memory for messages of {} bytes", sizes[index]));
        }
    }
    if (report) report->finish();
    session.close();
}

void check_use(const Test& test, const Options& options) {
    check_fit(test, options.plan, options.threads);
    const bool is_job = options.start.way() == Start::Way::job;
    if (is_job && options.plan.clients) {
        throw WrongUse("--clients is for a server. In a job, every rank but the first has --threads clients.");
    }
    if (options.pairs && test.kind != Test::Kind::pair) {
        throw WrongUse(fmt::format("--pairs is for a test between two ranks, not {}", test.name));
    }
    if (options.pairs && !is_job) throw WrongUse("--pairs needs a job: mpirun weft-bench " + test.name + " --pairs");
    if (options.json && options.csv == "-") throw WrongUse("--json and --csv - cannot share standard output");
}

void run(const Test& test, Options& options) {
    check_use(test, options);
    const auto workers = static_cast<std::uint16_t>(test.kind == Test::Kind::echo ? options.threads + 1 : 1);
    weft::Options runtime{.fabric = options.fabric, .workers = workers};
    runtime.settings.wait = options.plan.wait;
    Session session(options.start, std::move(runtime),
                    {"weft-bench", test.name, options.plan.written(), options.threads,
                     [&](std::string_view text) { return adopt(test, options, text); }});
    if (session.team().size() < 2) {
        throw WrongUse(
            fmt::format("a job needs two ranks or more: weft-run -n 2 weft-bench {}. For a server under a "
                        "launcher, give -B PORT.",
                        test.name));
    }
    if (test.kind == Test::Kind::collective) session.become_job();
    if (options.plan.own_epoll) session.team().waiter().use_own_epoll();
    measure_sizes(test, options, session);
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
        app.description(
            "Measures weft between the ranks of a job, or between a server and its clients.\nWith no launcher and no "
            "HOST it waits as the server, which takes the test's options from the client.");
        declare_options(app, options, names);
        app.footer(footer +
                   "\nExamples:\n"
                   "  weft-run -n 2 weft-bench latency -S 0,8,4k -c spin\n"
                   "  weft-run -n 2 weft-bench bandwidth -p shm -S all -v --json\n"
                   "  weft-run -n 2 weft-bench put -S 8,1m -W 16\n"
                   "  weft-run -n 5 weft-bench allreduce -S 4,64k -v\n"
                   "  weft-run -n 8 weft-bench incast --delay 1us -I 100000\n"
                   "  mpirun --map-by node weft-bench bandwidth --pairs --csv links.csv\n"
                   "  weft-bench latency                             (the server, on node1)\n"
                   "  weft-bench latency node1 -S all                (its client)\n"
                   "  weft-bench echo --threads 4 --clients 16       (the server, on node1)\n"
                   "  weft-bench echo node1 --threads 8 -W 256       (on each of two other hosts)");
    };
    return tool::main("weft-bench", argc, argv, tool::is_first_rank(), declare, [&](const CLI::App& /*app*/) {
        run(*std::find_if(tests.begin(), tests.end(), [&](const Test& test) { return test.name == options.test; }),
            options);
        return 0;
    });
}
