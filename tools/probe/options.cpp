#include "probe/options.hpp"

#include "common/command_line.hpp"
#include "common/fabric_options.hpp"
#include "common/launcher.hpp"
#include "common/plan_options.hpp"
#include "common/start_options.hpp"

#include <weft/detail/quantity.hpp>

#include <map>

namespace tool::probe {
namespace {

void declare_plan(CLI::App& app, Plan& plan) {
    PlanOptions options(app, plan);
    options.add_iterations("How many probes, spread over the duration unless --interval is given");
    options.add_duration("How long to probe (default: 2s)");
    options.add("--interval", "TIME", "From one probe to the next, or 0 for no pause (default: 1ms)",
                [&](const std::string& text) {
                    plan.interval = weft::detail::parse_duration(text);
                    if (*plan.interval > std::chrono::hours(1)) refuse("it can be at most an hour");
                });
    options.add_warmup("Probes that go first and do not count (default: 10)");
    options.add_sizes("Send a message between probes: one size, a list (4k,1m) to take in turn, or all");
    options.add_verify("Check every byte of those messages");
    options.add_wait(" (default: yield)");
}

std::optional<weft::Timestamps> timestamps_named(const std::string& name) {
    static const std::map<std::string, weft::Timestamps> choices{
        {"auto", weft::Timestamps::on}, {"host", weft::Timestamps::host}, {"nic", weft::Timestamps::nic}};
    const auto found = choices.find(CLI::detail::to_lower(name));
    return found != choices.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace

void declare_options(CLI::App& app, Options& options) {
    const auto read_timestamps = [&options](const std::string& text) {
        options.timestamps = timestamps_named(text);
        if (options.timestamps) return;
        throw CLI::ValidationError("--timestamps", fmt::format("\"{}\" is not auto, host or nic", text));
    };
    add_start_options(app, options.start);
    CLI::Option* const timeout = app.get_option("--timeout");
    timeout->description(timeout->get_description() + ", and to answer (default: 60)");
    add_fabric_options(app, options.fabric);
    declare_plan(app, options.plan);
    app.add_option_function<std::string>(
           "--timestamps", read_timestamps,
           "host, nic, or auto: the adapters' if both ends have them (default: WEFT_TIMESTAMPS, or auto)")
        ->type_name("WHOSE");
    app.add_option_function<std::string>(
           "--csv", [&options](const std::string& path) { options.csv = path; },
           "Write every sample there; - for standard output, in place of the table")
        ->type_name("FILE");
    app.add_flag("--json", options.json, "One JSON object");
}

void check_options(const Options& options) {
    const Plan& plan = options.plan;
    if (plan.iterations && plan.duration && plan.interval) {
        throw WrongUse("give at most two of -I, --duration and --interval, since the third follows from them");
    }
    if (options.json && options.csv == "-") throw WrongUse("--json and --csv - cannot share standard output");
}

Plan read_plan(std::string_view text) {
    return tool::read_plan(text, declare_plan);
}

weft::Settings settings_of(const Options& options) {
    weft::Settings settings{.wait = options.plan.wait, .timestamps = options.timestamps};
    // The wake-up time of a sleeping thread would be mistaken for network delay.
    if (!settings.wait && variable("WEFT_WAIT").empty()) settings.wait = weft::Wait::yield;
    if (settings.timestamps) return settings;
    for (const weft::SettingInfo& setting : weft::describe_settings(settings)) {
        if (setting.variable != "WEFT_TIMESTAMPS") continue;
        settings.timestamps = timestamps_named(setting.value).value_or(weft::Timestamps::on);
    }
    return settings;
}

}  // namespace tool::probe
