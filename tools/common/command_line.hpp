#pragma once

#include "common/text.hpp"
#include "common/wrong_use.hpp"

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string>

namespace tool {

inline constexpr int exit_failure = 1;
inline constexpr int exit_wrong_use = 2;

/// The `main` of every tool. `declare(app)` adds the options, and `run(app)` returns the exit status. `speaks` is true
/// on the one rank of a job that prints the help and the version.
template <class Declare, class Run>
int main(const char* name, int argc, char** argv, bool speaks, Declare declare, Run run) noexcept {
    const auto complain = [&](const std::exception& error, const char* advice) {
        static_cast<void>(std::fprintf(stderr, "%s: %s%s\n", name, printable(error.what()).c_str(), advice));
    };
    try {
        CLI::App app("", name);
        app.set_version_flag("--version", fmt::format("{} {}", name, WEFT_VERSION));
        declare(app);
        try {
            app.parse(argc, argv);
        } catch (const CLI::Success& help) {
            return speaks ? app.exit(help) : 0;
        } catch (const CLI::ParseError& error) {
            throw WrongUse(error.what());
        }
        const int status = run(app);
        if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw std::runtime_error("cannot write the output");
        return status;
    } catch (const WrongUse& error) {
        complain(error, " (see --help)");
        return exit_wrong_use;
    } catch (const std::exception& error) {
        complain(error, "");
        return exit_failure;
    }
}

}  // namespace tool
