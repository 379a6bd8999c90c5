#include "check/report.hpp"

#include "common/command_line.hpp"
#include "common/output.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <set>

namespace tool::check {
namespace {

std::size_t longest_name(const Checks& checks) {
    std::size_t longest = 0;
    for (const Check& check : checks) longest = std::max(longest, check.name.size());
    return longest;
}

const char* name_of(Result result) {
    if (result == Result::pass) return "pass";
    return result == Result::fail ? "fail" : "skip";
}

}  // namespace

Report::Report(Form form, const Checks& checks)
    : form_(form), planned_(checks.size()), name_width_(longest_name(checks)) {}

void Report::announce(const Check& check) const {
    if (form_ == Form::silent) return;
    show_status(fmt::format("{} ({} of {})", check.name, passed_ + skipped_ + failed_.size() + 1, planned_));
}

void Report::introduce(std::span<const Link> links) {
    if (!paths_.empty()) return;
    std::set<std::string> paths;
    std::set<std::string> places;
    for (const Link& link : links) {
        paths.insert(link.path.text());
        places.insert(link.is_local() ? "local (shared memory)" : link.path.text() + " on " + link.domain.text());
    }
    paths_ = joined(paths, ", ");
    if (form_ != Form::table) return;
    show_status("");
    fmt::print("{} ranks, over {}\n\n", links.size(), printable(joined(places, ", ")));
}

void Report::add(const Check& check, const Outcome& outcome) {
    if (outcome.result == Result::pass) ++passed_;
    if (outcome.result == Result::skip) ++skipped_;
    if (outcome.result == Result::fail) failed_.push_back(check.name);
    if (form_ == Form::silent) return;

    show_status("");
    if (form_ == Form::json) {
        print_json({{"check", check.name},
                    {"result", name_of(outcome.result)},
                    {"detail", outcome.detail},
                    {"provider", paths_}});
        return;
    }
    fmt::print("{:<{}}  {}{}{}\n", check.name, name_width_,
               outcome.result == Result::fail ? "FAIL" : name_of(outcome.result), outcome.detail.empty() ? "" : "  ",
               printable(outcome.detail));
    static_cast<void>(std::fflush(stdout));
}

void Report::print_total() const {
    if (form_ != Form::table) return;
    const std::size_t not_run = planned_ - passed_ - skipped_ - failed_.size();
    fmt::print("\n{} passed, {} failed, {} skipped{} in {:.1f} s\n", passed_, failed_.size(), skipped_,
               not_run == 0 ? "" : fmt::format(", {} not run", not_run), Seconds(Clock::now() - began_).count());
    static_cast<void>(std::fflush(stdout));
}

std::string Report::complaint() const {
    if (failed_.empty()) return {};
    return fmt::format("{} of {} checks failed: {}", failed_.size(), planned_, joined(failed_, ", "));
}

void print_list(const Checks& checks, bool json) {
    const std::size_t width = longest_name(checks);
    for (const Check& check : checks) {
        if (json) {
            print_json({{"check", check.name}, {"summary", check.summary}});
        } else {
            fmt::print("{:<{}}  {}\n", check.name, width, check.summary);
        }
    }
}

}  // namespace tool::check
