// weft-probe as users run it.

#include "support/catch.hpp"
#include "support/processes.hpp"
#include "support/shell.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace {

using nlohmann::json;
using test::check_all_well;
using test::check_ended;

// `keep FILE` reports a file as the output of a process. `probing PID` waits until the spool has been written to.
constexpr const char* helpers = R"sh(
serve() { start server $around weft-probe "$@" -s 127.0.0.1 -B 0; listening; }
visit() { start client weft-probe 127.0.0.1 -P $port "$@"; }
keep() { start file cat $1; finish file; }
probing() { eventually "[[ -s \$(find /proc/$1/fd -lname '*/weft-probe-*' 2>/dev/null) ]]"; }
)sh";

std::vector<test::Outcome> processes(const std::string& script) {
    return test::finished_processes(helpers + script);
}

json result_of(const test::Outcome& process) {
    const std::vector<json> lines = process.json();
    REQUIRE(lines.size() == 1);
    return lines.front();
}

void check_offset(const json& result, std::int64_t offset) {
    CAPTURE(result.dump());
    const std::int64_t bound = result["offset_bound_ns"];
    CHECK(result["timestamps"] == "host");
    CHECK(std::abs(result["offset_ns"].get<std::int64_t>() - offset) <= bound);
    CHECK((bound > 0 && 2 * bound <= result["rtt_p50_ns"]));
    CHECK(std::abs(result["drift_ppm"].get<double>()) <= result["drift_bound_ppm"].get<double>());
    CHECK((result["forward_p50_ns"] > 0 && result["backward_p50_ns"] > 0));
}

using Columns = std::map<std::string, std::vector<std::int64_t>>;

Columns read_csv(const test::Outcome& file) {
    const std::vector<std::string> lines = file.lines();
    REQUIRE(lines.at(0) ==
            "probe,elapsed_ns,rtt_ns,forward_ns,backward_ns,client_sent_ns,server_received_ns,server_sent_ns,"
            "client_received_ns,load_bytes,timestamps");
    Columns columns;
    for (std::size_t row = 1; row < lines.size(); ++row) {
        std::istringstream names(lines[0]);
        std::istringstream values(lines[row]);
        std::string value;
        for (std::string name; std::getline(names, name, ',') && std::getline(values, value, ',');) {
            if (name != "timestamps") columns[name].push_back(std::stoll(value));
        }
        REQUIRE(value == "host");
    }
    return columns;
}

}  // namespace

TEST_CASE("a job on one host finds no offset and no drift, in a default run of about two seconds") {
    const json result = result_of(test::shell_ok("weft-run -n 2 weft-probe --json"));
    check_offset(result, 0);
    CHECK((result["probes"] > 1 && result["probes"] <= 2000));
    CHECK(result["duration_ns"] > 1'000'000'000);
}

TEST_CASE("a server whose clock is 1,000 seconds ahead is found to be so") {
    const std::string ahead = "unshare --map-root-user --time --monotonic 1000 --fork --kill-child";
    if (test::shell(ahead + " true").status != 0) SKIP_TEST("it needs user and time namespaces");
    const auto all =
        processes("around='" + ahead + "' serve; visit -I 200 --duration 0.2s --json; finish server client");
    check_all_well(all);
    CHECK(all[0].output.empty());
    check_offset(result_of(all[1]), 1'000'000'000'000);
}

TEST_CASE("the CSV has every sample and agrees with the JSON, and the server takes its options from the client") {
    const auto all = processes(R"sh(
        serve -I 3 --csv unused.csv
        visit -I 101 --interval 2ms -w 3 -S 8,0,300k -v --json --csv samples.csv
        finish server client
        [[ ! -e unused.csv ]] && keep samples.csv)sh");
    check_all_well(all);
    const json result = result_of(all.at(1));
    check_offset(result, 0);
    Columns csv = read_csv(all.at(2));
    REQUIRE((result["probes"] == 101 && csv["probe"].size() == 101));
    CHECK(csv["elapsed_ns"].back() > 100'000'000);

    const auto offset_at = [&](std::int64_t time) {
        const auto since = static_cast<double>(time - result["offset_at_ns"].get<std::int64_t>());
        return result["offset_ns"].get<std::int64_t>() + std::llround(since * result["drift_ppm"].get<double>() / 1e6);
    };
    for (std::size_t row = 0; row < 101; ++row) {
        CAPTURE(row);
        const std::int64_t sent = csv["client_sent_ns"][row];
        const std::int64_t received = csv["client_received_ns"][row];
        const std::int64_t out = csv["server_received_ns"][row] - sent;
        const std::int64_t back = received - csv["server_sent_ns"][row];
        REQUIRE((out > 0 && back > 0));  // the two ends have one clock
        REQUIRE(std::cmp_equal(csv["probe"][row], row));
        REQUIRE(csv["elapsed_ns"][row] == sent - csv["client_sent_ns"][0]);
        REQUIRE(csv["rtt_ns"][row] == out + back);
        REQUIRE(std::abs(csv["forward_ns"][row] - (out - offset_at(sent))) <= 1);
        REQUIRE(std::abs(csv["backward_ns"][row] - (back + offset_at(received))) <= 1);
        REQUIRE(csv["load_bytes"][row] == std::vector{8, 0, 300 << 10}[row % 3]);
    }
    for (const std::string name : {"rtt", "forward", "backward"}) {
        std::vector<std::int64_t> delays = csv[name + "_ns"];
        std::sort(delays.begin(), delays.end());
        CHECK(result[name + "_min_ns"] == delays[0]);
        CHECK(result[name + "_p50_ns"] == delays[50]);
        CHECK(result[name + "_p99_ns"] == delays[99]);
        CHECK(result[name + "_max_ns"] == delays[100]);
    }
}

TEST_CASE("probes work in each way of waiting, with a progress thread, and over shm") {
    const std::string way = GENERATE("weft-probe -c spin", "weft-probe -c sread", "weft-probe -c fd",
                                     "env WEFT_PROGRESS=thread WEFT_WAIT=sleep weft-probe",
                                     "env FI_PROVIDER=shm weft-probe --timestamps host");
    CAPTURE(way);
    const std::string command = "weft-run -n 2 " + way + " -I 40 --duration 0.1s -S 100k -v --json";
    check_offset(result_of(test::shell_ok(command)), 0);
}

TEST_CASE("the table gives the bounds, one probe gives no drift, and the CSV can take the table's place") {
    const std::string job = "weft-run -n 2 weft-probe --interval 5ms ";
    const std::string table = test::shell_ok(job + "-I 20").output;
    for (const char* const part : {"20 probes", " s +/- ", " ppm", "round trip", "forward", "backward"}) {
        CHECK_CONTAINS(table, part);
    }
    const json one = result_of(test::shell_ok(job + "-I 1 -w 0 --json"));
    CHECK((one["drift_ppm"].is_null() && one["drift_bound_ppm"].is_null()));
    CHECK(std::abs(one["offset_ns"].get<std::int64_t>()) <= one["offset_bound_ns"].get<std::int64_t>());
    CHECK(read_csv(test::shell_ok(job + "-I 5 --csv -"))["probe"].size() == 5);
}

TEST_CASE("when either end dies the other fails, and the client keeps the samples that it has", "[more]") {
    const auto all = processes(R"sh(
        serve; visit -I 1g -c sread --csv samples.csv; probing $client; kill -9 $server; finish client; keep samples.csv
        serve; visit -I 1g -c sread; probing $client; kill -9 $client; finish server)sh");
    check_ended(all.at(0), 1, "has failed");
    CHECK(all.at(0).output.empty());
    CHECK(read_csv(all.at(1))["probe"].size() > 1000);
    check_ended(all.at(2), 1, "has failed");
}

TEST_CASE("a rank whose peer falls silent gives up at the timeout", "[more]") {
    const auto all = processes(R"sh(
        start job weft-run -n 2 bash -c 'echo $$ >pid.$WEFT_RANK; exec weft-probe -I 1g -c sread --timeout 3'
        eventually '[[ -s pid.0 && -s pid.1 ]]'
        probing $(<pid.0)
        kill -STOP $(<pid.1)
        finish job)sh");
    check_ended(all.at(0), 1, "lost the server: it was silent");
}

TEST_CASE("an interrupt ends a client's run with the results so far", "[more]") {
    const auto all =
        processes("serve; visit -I 1g -c sread --json; probing $client; kill -INT $client; finish server client");
    check_all_well(all);
    check_offset(result_of(all.at(1)), 0);
}

TEST_CASE("wrong use of weft-probe ends with 2, and a failure with 1, each with its cause") {
    struct Case {
        std::string command;
        int status;
        std::string cause;
    };
    const Case bad = GENERATE(
        Case{"weft-probe -I 0", 2, "at least 1"}, Case{"weft-probe --interval soon", 2, "--interval"},
        Case{"weft-probe --interval 4000s", 2, "at most an hour"}, Case{"weft-probe -S 4q", 2, "not a size"},
        Case{"weft-probe -I 5 --interval 1ms --duration 1s", 2, "at most two"},
        Case{"weft-probe --timestamps gps", 2, "auto, host or nic"}, Case{"weft-probe --csv - --json", 2, "share"},
        Case{"weft-run -n 1 weft-probe", 1, "two ranks"}, Case{"weft-run -n 3 weft-probe", 1, "two ranks"},
        Case{"weft-run -n 2 weft-probe --csv no/such.csv", 1, "\"no/such.csv\": No such file"},
        Case{"weft-run -n 2 weft-probe --csv /dev/full", 1, "No space left"},
        Case{"weft-run -n 2 bash -c 'trap \"\" XFSZ; ulimit -f 1; exec weft-probe -I 50 --interval 0 --csv big'", 1,
             "\"big\": File too large"},
        Case{"TMPDIR=missing weft-run -n 2 weft-probe", 1, "TMPDIR"},
        Case{"weft-run -n 2 weft-probe --timestamps nic", 1, "timestamps"},
        Case{"WEFT_TIMESTAMPS=NIC weft-run -n 2 weft-probe", 1, "timestamps"},
        Case{"WEFT_TIMESTAMPS=gps weft-run -n 2 weft-probe", 1, "WEFT_TIMESTAMPS is \"gps\""});
    CAPTURE(bad.command);
    const test::Outcome outcome = test::shell(bad.command);
    check_ended(outcome, bad.status, bad.cause);
    CHECK(outcome.output.empty());
}
