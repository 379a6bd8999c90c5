#include "bench/driver.hpp"

#include "bench/report.hpp"
#include "common/command_line.hpp"
#include "common/launcher.hpp"

#include <new>
#include <optional>

namespace tool::bench {

int run_program(const Program& program, int argc, char** argv) {
    std::vector<Test> tests;
    Options options;
    const auto declare = [&](CLI::App& app) {
        tests = program.tests();
        std::vector<std::string> names;
        std::string footer = "Tests:\n";
        for (const Test& test : tests) {
            names.push_back(test.name);
            footer += fmt::format("  {:<15}{}\n", test.name, test.summary);
        }
        app.description(program.description);
        declare_options(app, options, names);
        if (program.has_weft_options) declare_weft_options(app, options);
        app.footer(footer + "\nExamples:\n" + program.examples);
    };
    return tool::main(program.name, argc, argv, is_first_rank(), declare, [&](const CLI::App& /*app*/) {
        if (options.json && options.csv == "-") throw WrongUse("--json and --csv - cannot share standard output");
        program.run(find_test(tests, options.test), options);
        return 0;
    });
}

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

void sweep(Backend& backend, const Test& test, const Options& options, const Sweep& how) {
    if (backend.ranks() < 2) throw WrongUse("a job needs two ranks or more");
    std::optional<Report> report;
    if (how.prints) report.emplace(options, how.provider, backend.ranks());

    const std::vector<std::size_t> sizes = choose_sizes(test, options.plan);
    for (std::size_t index = 0; index < sizes.size(); ++index) {
        const std::size_t size = sizes[index];
        if (report) Report::announce(size, index, sizes.size());
        try {
            Measurement found = how.measure ? how.measure(size) : measure(backend, test, options.plan, size);
            if (auto* result = std::get_if<Result>(&found)) result->max_rss_bytes = backend.peak_resident_bytes();
            if (report) std::visit([&](const auto& value) { report->add(value); }, found);
        } catch (const std::bad_alloc&) {
            throw std::runtime_error(fmt::format("there is not enough memory for messages of {} bytes", size));
        }
    }
    if (report) report->finish();
}

}  // namespace tool::bench
