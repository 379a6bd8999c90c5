#include "bench/options.hpp"

#include "common/admission.hpp"
#include "common/job.hpp"
#include "common/start_options.hpp"

#include <weft/info.hpp>
#include <weft/status.hpp>

#include <functional>
#include <map>
#include <stdexcept>

namespace tool::bench {
namespace {

constexpr std::size_t largest_of_all = std::size_t{16} << 20;
constexpr std::size_t largest_size = std::size_t{1} << 40;
constexpr int most_threads = 1023;  // a runtime's workers, less the one that steers

[[noreturn]] void refuse(const std::string& reason) {
    throw weft::Error(weft::Code::invalid_argument, reason);
}

void read_sizes(const std::string& text, Plan& plan) {
    plan.all_sizes = CLI::detail::to_lower(CLI::detail::trim_copy(text)) == "all";
    if (plan.all_sizes) {
        plan.sizes = {0};
        for (std::size_t size = 1; size <= largest_of_all; size *= 2) plan.sizes.push_back(size);
        return;
    }
    for (const std::string& item : CLI::detail::split(text, ',')) {
        plan.sizes.push_back(weft::parse_size(item));
        if (plan.sizes.back() > largest_size) refuse("a size can be at most 1 TiB");
    }
}

std::uint64_t read_count(const std::string& text, std::uint64_t least, std::uint64_t most = UINT64_MAX) {
    std::uint64_t count = 0;
    try {
        count = weft::parse_size(text);
    } catch (const weft::Error&) {
        refuse(fmt::format("\"{}\" is not a whole number", text));
    }
    if (count < least) refuse(fmt::format("it must be at least {}", least));
    if (count > most) refuse(fmt::format("it can be at most {}", most));
    return count;
}

void read_duration(const std::string& text, Plan& plan) {
    plan.duration = weft::parse_duration(text);
    if (*plan.duration < std::chrono::milliseconds(1) || *plan.duration > std::chrono::hours(24)) {
        refuse("it must be from a millisecond to a day");
    }
}

void read_wait(const std::string& text, Plan& plan) {
    static const std::map<std::string, weft::Wait> waits{{"spin", weft::Wait::spin},
                                                         {"yield", weft::Wait::yield},
                                                         {"sread", weft::Wait::sleep},
                                                         {"fd", weft::Wait::sleep}};
    if (!waits.contains(text)) refuse(fmt::format("\"{}\" is not spin, yield, sread or fd", text));
    plan.wait = waits.at(text);
    plan.own_epoll = text == "fd";
}

void declare_plan(CLI::App& app, Plan& plan) {
    // An option whose text `read` turns into a value, or refuses with `weft::Error`.
    const auto add = [&](const std::string& names, const std::string& type, const std::string& help,
                         const std::function<void(const std::string&)>& read) {
        const auto parse = [&plan, read, names](const std::string& text) {
            try {
                read(text);
            } catch (const weft::Error& error) {
                throw CLI::ValidationError(names.substr(0, names.find(',')), error.what());
            }
            plan.given[names.substr(names.find("--"))] = text;
        };
        return app.add_option_function<std::string>(names, parse, help)->type_name(type);
    };
    add("-S,--size", "SIZE", "One size, a list (0,8,4k,1m), or all",
        [&](const std::string& text) { read_sizes(text, plan); });
    CLI::Option* const iterations =
        add("-I,--iterations", "N", "Timed round trips, operations, or messages from each sender",
            [&](const std::string& text) { plan.iterations = read_count(text, 1); });
    add("--duration", "TIME", "About how long to time each size, in place of -I (default: 0.5s, and 1s for echo)",
        [&](const std::string& text) { read_duration(text, plan); })
        ->excludes(iterations);
    add("-w,--warmup", "N", "Iterations before the clock starts (default: a tenth of -I, at most 1000)",
        [&](const std::string& text) { plan.warmup = read_count(text, 0); });
    add("-W,--window", "N",
        "Wait after every N (default: 64 for bandwidth, tagged, put, get and echo, 1 for collectives, else never)",
        [&](const std::string& text) { plan.window = read_count(text, 1); });
    add("--delay", "TIME", "How long the receiver's handler takes for each message of a stream, such as 10us",
        [&](const std::string& text) { plan.delay = weft::parse_duration(text); });
    add("--clients", "N", "How many client threads echo's server waits for (default: those of the first to come)",
        [&](const std::string& text) { plan.clients = static_cast<std::uint32_t>(read_count(text, 1, most_seats)); });
    add("-c,--wait", "HOW", "spin, yield, sread (sleep inside weft) or fd (sleep in this tool's epoll)",
        [&](const std::string& text) { read_wait(text, plan); });
    app.add_flag("-v,--verify", plan.verify, "Check every byte or value that is received");
}

}  // namespace

void declare_options(CLI::App& app, Options& options, const std::vector<std::string>& tests) {
    app.add_option("TEST", options.test, "What to measure")->required()->check(CLI::IsMember(tests));
    add_start_options(app, options.start);
    add_fabric_options(app, options.fabric);
    declare_plan(app, options.plan);
    app.add_option("--threads", options.threads, "For echo: this process's threads, with a worker each (default: 1)")
        ->check(CLI::Range(1, most_threads).description(""))
        ->type_name("N");
    app.add_flag("--json", options.json, "One JSON object a line");
}

// Words of a command line, each ended by a null character.
std::string write_plan(const Plan& plan) {
    std::string text = plan.verify ? std::string("--verify") + '\0' : "";
    for (const auto& [flag, value] : plan.given) text += fmt::format("{}={}", flag, value) + '\0';
    return text;
}

Plan read_plan(std::string_view text) {
    std::vector<std::string> words;
    if (!text.empty()) words = CLI::detail::split(std::string(text), '\0');
    std::reverse(words.begin(), words.end());  // as CLI11 takes them
    Plan plan;
    CLI::App app;
    app.set_help_flag();
    declare_plan(app, plan);
    try {
        app.parse(words);
    } catch (const CLI::ParseError& error) {
        throw std::runtime_error(fmt::format("the client's options are bad: {}", error.what()));
    }
    return plan;
}

}  // namespace tool::bench
