#pragma once

#include "support/job.hpp"
#include "support/shell.hpp"

#include <fstream>
#include <string>

// These tests run in the guest that bin/rdma-guest boots. They change its network, so they run nowhere else.
namespace test {

/// Runs a script whose programs use the target's provider, and say so on standard error. It may call `serve COMMAND`,
/// which starts a tool as a server on loopback and sets $port, and then `served`, which waits for it to end well.
inline Outcome in_guest(const std::string& script) {
    std::string first_boot_argument;
    std::ifstream("/proc/cmdline") >> first_boot_argument;
    REQUIRE(first_boot_argument == "weft.guest");
    const std::string choice =
        target().provider == "verbs-direct" ? "WEFT_BACKEND=verbs" : "FI_PROVIDER='" + target().provider + "'";
    return shell("export WEFT_LOG=info " + choice + R"sh(
PATH=$PATH:/usr/sbin:/sbin
serve() {
    "$@" -s 127.0.0.1 -B 0 >server.out 2>server.err &
    server=$!
    eventually "grep -qs 'on port [0-9]' server.err"
    port=$(sed -n 's/.*client on port //p' server.err)
}
served() { wait $server || { cat server.err >&2; exit 1; }; }
)sh" + script);
}

/// The same, and requires that it succeeds over that provider, with no warning.
inline Outcome in_guest_ok(const std::string& script) {
    Outcome outcome = in_guest(script);
    CAPTURE(script, outcome.output, outcome.errors);
    REQUIRE(outcome.status == 0);
    CHECK(contains(outcome.errors, "using " + target().provider + " on rxe"));
    CHECK(!contains(outcome.errors, "warning"));
    return outcome;
}

/// What a script that must fail with status 1 says on standard error.
inline std::string in_guest_failure(const std::string& script) {
    const Outcome outcome = in_guest(script);
    CAPTURE(script, outcome.output, outcome.errors);
    CHECK(outcome.status == 1);
    return outcome.errors;
}

}  // namespace test
