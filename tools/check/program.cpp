#include "check/program.hpp"

#include "check/report.hpp"
#include "check/runner.hpp"
#include "check/selection.hpp"
#include "common/command_line.hpp"
#include "common/fabric_options.hpp"
#include "common/launcher.hpp"
#include "common/session.hpp"
#include "common/start_options.hpp"

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tool::check {
namespace {

struct Options {
    Selection selection;
    Start start;
    weft::Fabric fabric;
    bool list = false;
    bool json = false;
    bool verify = false;  // ignored
};

void declare_options(CLI::App& app, Options& options) {
    app.description(
        "Tells whether weft works on this fabric: it tries every feature, and verifies the data.\nWith no launcher and "
        "no HOST it waits as the server, which takes the checks and their deadline from the client.");
    // This takes HOST too, since only the words themselves tell the two apart.
    app.add_option("CHECK", options.selection.names, "The checks to run (default: all)")->type_name("");
    app.add_flag("--list", options.list, "Name the checks, and run none");
    app.add_flag("--json", options.json, "Print a JSON object for each check");
    app.add_flag("-v,--verify", options.verify, "Changes nothing, since the data is always verified");
    app.add_option_function<std::string>(
           "--deadline", [&options](const std::string& text) { options.selection.deadline = read_deadline(text); },
           fmt::format("How long each check may take (default: {:g}s)", default_deadline.count()))
        ->type_name("TIME");
    add_fabric_options(app, options.fabric);
    add_start_options(app, options.start);
    app.footer(
        "Examples:\n"
        "  weft-run -n 2 weft-check                       (shared memory on this host)\n"
        "  weft-run -n 3 weft-check -p tcp put get atomics\n"
        "  srun -N 16 --ntasks-per-node 1 weft-check --json\n"
        "  weft-check -p verbs                            (the server, on node1)\n"
        "  weft-check -p verbs node1                      (its client)\n"
        "  weft-check message-large --deadline 1min node1");
}

/// CLI11 reads a word in brackets as a list, and drops them. Here they say that the last word is a host.
void restore_brackets(std::vector<std::string>& names, std::span<char* const> words) {
    if (names.empty()) return;
    const std::string bracketed = fmt::format("[{}]", names.back());
    if (std::find(words.begin(), words.end(), bracketed) != words.end()) names.back() = bracketed;
}

/// The session's runtime is idle while a check runs: it must neither take a core nor fail a rank for its silence.
weft::Options steering_options(const Options& options) {
    return {
        .settings = {.progress = weft::Progress::manual, .wait = weft::Wait::sleep, .silence_limit = weft::Timeout{}},
        .fabric = options.fabric};
}

weft::Options options_for_checks(const Options& options) {
    weft::Options common{.fabric = options.fabric};
    // A server and a client are started to test a provider, even where they could share memory.
    if (options.start.way() != Start::Way::job && setting_in_force("WEFT_LOCAL") == "auto") {
        common.settings.local = weft::Local::off;
    }
    // The session has warned of a misspelt variable, and every check's runtime would again.
    if (!weft::settings_warnings().empty() && setting_in_force("WEFT_LOG") == "warn") {
        common.settings.log = weft::LogLevel::off;
    }
    return common;
}

int run_checks(const Checks& all, Options& options) {
    Checks chosen = select(all, options.selection.names);
    const auto adopt = [&](std::string_view text) {
        options.selection = Selection::read(text);
        chosen = select(all, options.selection.names);
        return TestSpec::Needs{.slots = 1};
    };
    Session session(options.start, steering_options(options),
                    {"weft-check", "checks", options.selection.written(), 1, adopt});
    if (session.team().size() < 2) {
        throw WrongUse(
            "a job needs two ranks or more: weft-run -n 2 weft-check. For a server under a launcher, give -B PORT.");
    }

    const bool prints = session.team().role() == 0;
    const Report::Form form = options.json ? Report::Form::json : Report::Form::table;
    Report report(prints ? form : Report::Form::silent, chosen);
    Runner runner(session, options_for_checks(options), options.selection.deadline, report);
    for (const Check& check : chosen) runner.run(check);
    report.print_total();
    runner.close();

    // In a job only rank 0 fails, or the launcher would blame whichever rank happened to leave first.
    const std::string complaint = report.complaint();
    if (!complaint.empty() && (prints || options.start.way() != Start::Way::job)) throw std::runtime_error(complaint);
    return 0;
}

}  // namespace

int run_program(int argc, char** argv, Checks (*catalogue)()) noexcept {
    Options options;
    const auto declare = [&](CLI::App& app) { declare_options(app, options); };
    return tool::main("weft-check", argc, argv, is_first_rank(), declare, [&](const CLI::App& /*app*/) {
        const Checks all = catalogue();
        if (options.list) {
            const Checks chosen = select(all, options.selection.names);
            if (is_first_rank()) print_list(chosen, options.json);
            return 0;
        }
        restore_brackets(options.selection.names, {argv, argv + argc});
        take_host(all, options.selection.names, options.start);
        return run_checks(all, options);
    });
}

}  // namespace tool::check
