#pragma once

#include "common/plan.hpp"

#include <weft/detail/quantity.hpp>
#include <weft/info.hpp>
#include <weft/status.hpp>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tool {

/// Rejects an option's text. `PlanOptions::add` puts the option's name in front of the reason.
[[noreturn]] inline void refuse(const std::string& reason) {
    throw weft::Error(weft::Code::invalid_argument, reason);
}

inline std::uint64_t read_count(const std::string& text, std::uint64_t least, std::uint64_t most = UINT64_MAX) {
    std::uint64_t count = 0;
    try {
        count = weft::detail::parse_size(text);
    } catch (const weft::Error&) {
        refuse(fmt::format("\"{}\" is not a whole number", text));
    }
    if (count < least) refuse(fmt::format("it must be at least {}", least));
    if (count > most) refuse(fmt::format("it can be at most {}", most));
    return count;
}

/// Declares a plan's options, and records their text in the plan so that a client can send it. Each tool supplies its
/// own help.
class PlanOptions {
public:
    PlanOptions(CLI::App& app, CommonPlan& plan) noexcept : app_(app), plan_(plan) {}

    /// An option whose text `read` turns into a value, or refuses.
    CLI::Option* add(const std::string& names, const std::string& type, const std::string& help,
                     const std::function<void(const std::string&)>& read) {
        const auto parse = [&plan = plan_, read, names](const std::string& text) {
            try {
                read(text);
            } catch (const weft::Error& error) {
                throw CLI::ValidationError(names.substr(0, names.find(',')), error.what());
            }
            plan.given[names.substr(names.find("--"))] = text;
        };
        return app_.add_option_function<std::string>(names, parse, help)->type_name(type);
    }

    void add_sizes(const std::string& help) { add("-S,--size", "SIZE", help, into_plan(read_sizes)); }
    CLI::Option* add_iterations(const std::string& help) {
        return add("-I,--iterations", "N", help, into_plan(read_iterations));
    }
    CLI::Option* add_duration(const std::string& help) {
        return add("--duration", "TIME", help, into_plan(read_duration));
    }
    void add_warmup(const std::string& help) { add("-w,--warmup", "N", help, into_plan(read_warmup)); }
    void add_wait(const std::string& note = "") {
        add("-c,--wait", "HOW", "spin, yield, sread (sleep inside weft) or fd (sleep in this tool's epoll)" + note,
            into_plan(read_wait));
    }
    void add_verify(const std::string& help) { app_.add_flag("-v,--verify", plan_.verify, help); }

private:
    static constexpr std::size_t largest_of_all = std::size_t{16} << 20;
    static constexpr std::size_t largest_size = std::size_t{1} << 40;

    std::function<void(const std::string&)> into_plan(void (*read)(const std::string&, CommonPlan&)) {
        return [&plan = plan_, read](const std::string& text) { read(text, plan); };
    }

    static void read_sizes(const std::string& text, CommonPlan& plan) {
        plan.all_sizes = CLI::detail::to_lower(CLI::detail::trim_copy(text)) == "all";
        if (plan.all_sizes) {
            plan.sizes = {0};
            for (std::size_t size = 1; size <= largest_of_all; size *= 2) plan.sizes.push_back(size);
            return;
        }
        for (const std::string& item : CLI::detail::split(text, ',')) {
            plan.sizes.push_back(weft::detail::parse_size(item));
            if (plan.sizes.back() > largest_size) refuse("a size can be at most 1 TiB");
        }
    }

    static void read_iterations(const std::string& text, CommonPlan& plan) { plan.iterations = read_count(text, 1); }
    static void read_warmup(const std::string& text, CommonPlan& plan) { plan.warmup = read_count(text, 0); }

    static void read_duration(const std::string& text, CommonPlan& plan) {
        plan.duration = weft::detail::parse_duration(text);
        if (*plan.duration < std::chrono::milliseconds(1) || *plan.duration > std::chrono::hours(24)) {
            refuse("it must be from a millisecond to a day");
        }
    }

    static void read_wait(const std::string& text, CommonPlan& plan) {
        static const std::map<std::string, weft::Wait> waits{{"spin", weft::Wait::spin},
                                                             {"yield", weft::Wait::yield},
                                                             {"sread", weft::Wait::sleep},
                                                             {"fd", weft::Wait::sleep}};
        if (!waits.contains(text)) refuse(fmt::format("\"{}\" is not spin, yield, sread or fd", text));
        plan.wait = waits.at(text);
        plan.own_epoll = text == "fd";
    }

    CLI::App& app_;
    CommonPlan& plan_;
};

/// Parses a client's `written()` with the same checks as the command line. Throws if it is invalid.
template <class Plan>
Plan read_plan(std::string_view text, void (*declare)(CLI::App&, Plan&)) {
    std::vector<std::string> words;
    if (!text.empty()) words = CLI::detail::split(std::string(text), '\0');
    std::reverse(words.begin(), words.end());  // as CLI11 takes them
    Plan plan;
    CLI::App app;
    app.set_help_flag();
    declare(app, plan);
    try {
        app.parse(words);
    } catch (const CLI::ParseError& error) {
        throw std::runtime_error(fmt::format("the client's options are bad: {}", error.what()));
    }
    return plan;
}

}  // namespace tool
