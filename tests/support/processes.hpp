#pragma once

#include "support/catch.hpp"
#include "support/shell.hpp"

#include <string>
#include <vector>

// Scripts that run a tool as a server and its clients.
namespace test {

// A process that `start NAME` begins has its id in $NAME, and writes to NAME.out and NAME.err. `finish NAME` waits for
// it and prints one JSON object about it. `listening` waits for the one named server, and sets $port.
inline constexpr const char* process_functions = R"sh(
trap 'kill -9 $(jobs -p) 2>/dev/null' EXIT
start() { local name=$1; shift; : >$name.out 2>$name.err; "$@" >$name.out 2>$name.err & printf -v $name %s $!; }
listening() { eventually "grep -q 'on port [0-9]' server.err"; port=$(sed -n 's/.*client on port //p' server.err); }
quoted() { printf '"%s"' "$(sed 's/[\\"]/\\&/g; s/$/\\n/' $1 | tr -d '\n')"; }
finish() {
    for name; do
        eventually "gone ${!name}"
        wait ${!name}
        echo "{\"status\": $?, \"output\": $(quoted $name.out), \"errors\": $(quoted $name.err)}"
    done
}
)sh";

/// The outcome of each process that the script finishes.
inline std::vector<Outcome> finished_processes(const std::string& script, const std::string& interpreter = "bash") {
    const Outcome outcome = shell("export -f eventually gone\ncat >run <<'END'\n" + (process_functions + script) +
                                  "\nEND\n" + interpreter + " run");
    CAPTURE(script, outcome.output, outcome.errors);
    REQUIRE(outcome.status == 0);
    std::vector<Outcome> all;
    for (const auto& line : outcome.json()) all.push_back({line["status"], line["output"], line["errors"]});
    return all;
}

inline void check_ended(const Outcome& process, int status, const std::string& cause = "") {
    CAPTURE(process.errors, cause);
    CHECK(process.status == status);
    CHECK(contains(process.errors, cause));
}

inline void check_all_well(const std::vector<Outcome>& all) {
    REQUIRE(!all.empty());
    for (const Outcome& process : all) check_ended(process, 0);
}

}  // namespace test
