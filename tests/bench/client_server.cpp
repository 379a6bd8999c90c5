// weft-bench as a server and its clients.

#include "support/catch.hpp"
#include "support/processes.hpp"
#include "support/shell.hpp"

#include <string>
#include <utility>
#include <vector>

namespace {

using test::check_all_well;
using test::check_ended;

// The `endless` options take minutes, and `begun` sees their first result.
constexpr const char* helpers = R"sh(
serve() { start server weft-bench "$@" -s 127.0.0.1 -B 0; listening; }
visit() { local name=$1 test=$2; shift 2; start $name weft-bench $test 127.0.0.1 -P $port "$@"; }
begun() { eventually "[[ -s $1.out ]]"; }
endless="--json --duration 50ms -S $(printf '8,%.0s' {1..2000})8"
)sh";

std::vector<test::Outcome> processes(const std::string& script, const std::string& shell = "bash") {
    return test::finished_processes(helpers + script, shell);
}

constexpr const char* own_network = "unshare --map-root-user --net";

bool may_have_own_network() {
    return test::shell(std::string(own_network) + " ip link set lo up").status == 0;
}

std::vector<test::Outcome> processes_in_own_network(const std::string& script) {
    return processes("ip link set lo up\n" + script, std::string(own_network) + " bash");
}

void check_test(const std::string& test, const std::string& flags) {
    CAPTURE(test, flags);
    const std::string list = test == "atomic" ? "4,8" : "0,8,100k";
    const auto all = processes("serve " + test + " --json -I 7\nvisit client " + test + " -S " + list + " " + flags +
                               " -I 20 -v --json\nfinish server client");
    check_all_well(all);
    CHECK(all[0].output.empty());
    CHECK(all[1].errors.empty());
    std::string sizes;
    for (const auto& line : all[1].json()) {
        CAPTURE(line.dump());
        CHECK((line["test"] == test && line["ranks"] == 2 && line["iterations"] == 20 && line["messages_per_s"] > 0));
        sizes += line["size"].dump() + " ";
    }
    const std::string expected = test == "atomic" ? "4 8 " : "0 8 102400 ";
    CHECK(sizes == (test == "barrier" ? "0 " : expected));
}

}  // namespace

TEST_CASE("every test runs between a server and a client, whose options count and who alone prints") {
    check_test(GENERATE("latency", "rate", "bandwidth", "incast", "echo", "tagged", "put", "get", "atomic", "barrier",
                        "allreduce"),
               "");
}

TEST_CASE("a server and a client work in each way of waiting") {
    using Case = std::pair<std::string, std::string>;
    const Case run = GENERATE(Case{"latency", "-c spin"}, Case{"rate", "-c yield -W 7"}, Case{"put", "-c fd"},
                              Case{"allreduce", "-c fd"}, Case{"echo", "-c sread -W 3"});
    check_test(run.first, run.second);
}

TEST_CASE("a server waits as its client says", "[more]") {
    // A thread that spins never gives up its core by itself.
    const auto all = processes(R"sh(
        sleeps() { sed -n 's/^voluntary_ctxt_switches:\s*//p' /proc/$server/status; }
        for wait in spin sread; do
            WEFT_WAIT=sleep serve latency
            visit client latency -c $wait ${endless/--duration 50ms/-I 20 -w 0}
            begun client
            before=$(sleeps)
            lines=$(wc -l <client.out)
            eventually "(( \$(wc -l <client.out) > lines + 3 ))"
            echo "{\"status\": $(( $(sleeps) - before )), \"output\": \"\", \"errors\": \"\"}"
            kill -9 $client $server
            wait
        done)sh");
    CHECK(all.at(0).status < 20);
    CHECK(all.at(1).status >= 20);
}

TEST_CASE("a client may start first, and a server can start again on its port at once", "[more]") {
    if (!may_have_own_network()) SKIP_TEST("it needs a network namespace, and the ip command");
    const auto all = processes_in_own_network(R"sh(
        tried() { awk '/^Tcp: [0-9]/ { print $8 }' /proc/net/snmp; }
        for host in localhost 127.0.0.1 ::1 '[::1]'; do
            [[ $host != *:* ]] || grep -q lo /proc/net/if_inet6 || continue
            before=$(tried)
            start client weft-bench latency "$host" -I 5
            eventually '(( $(tried) > before ))'
            start server weft-bench latency
            finish server client
        done)sh");
    check_all_well(all);
    CHECK_CONTAINS(all[0].errors, "port 9228");
    for (std::size_t client = 1; client < all.size(); client += 2) CHECK_CONTAINS(all[client].output, "mean us");
}

TEST_CASE("a client reaches a server on another host", "[more]") {
    if (!may_have_own_network()) SKIP_TEST("it needs a network namespace, and the ip command");
    if (test::shell(std::string(own_network) + " ip link add type veth").status != 0) SKIP_TEST("it needs veth");
    check_all_well(processes_in_own_network(R"sh(
        start host unshare --net sleep 100
        eventually '[[ $(readlink /proc/$host/ns/net) != $(readlink /proc/self/ns/net) ]]'
        there="nsenter --target $host --net"
        ip link add near type veth peer name far netns $host
        ip address add 192.0.2.1/24 dev near && ip link set near up
        $there sh -c 'ip address add 192.0.2.2/24 dev far && ip link set far up && ip link set lo up'
        eventually 'ip link show near | grep -q "state UP" && $there ip link show far | grep -q "state UP"'
        export WEFT_KEY=sesame
        for test in get allreduce echo; do
            start server weft-bench $test -B 5000
            start client $there weft-bench $test 192.0.2.1 -P 5000 -S 8,100k -I 20 -v
            finish server client
        done)sh"));
}

TEST_CASE("a server and a client of different tests both say so") {
    for (const auto& process : processes("serve latency; visit client rate; finish server client")) {
        check_ended(process, 1, "the server runs weft-bench latency");
        CHECK_CONTAINS(process.errors, "the client weft-bench rate");
    }
}

TEST_CASE("a server checks a client's options as it checks its own, and takes only those of the test") {
    using Case = std::pair<std::string, std::string>;
    const Case bad = GENERATE(Case{"--window=0", "at least 1"}, Case{"--size=3", "4 or 8 bytes"},
                              Case{"--listen=::1", "not expected"}, Case{"$'--wait=a\\nb'", "a\\x0ab"});
    const auto all = processes("serve atomic; start client odd-client $port " + bad.first + "; finish server client");
    check_ended(all.at(0), 1, bad.second);
    check_ended(all.at(1), 1, "turned this client away");
}

TEST_CASE("a client with more threads than the server has room for is an error at both ends") {
    const auto all = processes(R"sh(
        serve echo --clients 1
        visit client echo --threads 2
        finish server client)sh");
    for (const auto& process : all) check_ended(process, 1, "there is room for 1");
}

TEST_CASE("a second client is turned away, and when either end dies the other fails with the cause") {
    const std::string test = GENERATE("rate", "barrier", "echo");
    const std::string victim = GENERATE("server", "client");
    CAPTURE(test, victim);
    // A barrier has one size, so it shows nothing until it is over.
    const auto all = processes("test=" + test + " victim=" + victim + R"sh(
        serve $test
        if [[ $test == barrier ]]; then
            threads=$(ls /proc/$server/task | wc -l)
            visit client $test -I 1g
            eventually '(( $(ls /proc/$server/task | wc -l) > threads ))'
        else
            visit client $test $endless
            begun client
        fi
        visit second $test
        finish second
        gone $server || gone $client && exit 3
        kill -9 ${!victim}
        [[ $victim == server ]] && finish client || finish server)sh");
    check_ended(all.at(0), 1, "busy with a test");
    CHECK(all.at(0).output.empty());
    check_ended(all.at(1), 1, "has failed");
}

TEST_CASE("each end gives up at its timeout") {
    const auto all = processes(R"sh(
        serve echo --clients 2
        start rival weft-bench echo -s 127.0.0.1 -B $port
        finish rival
        kill -STOP $server
        visit client echo --timeout 0.2
        finish client
        kill -9 $server
        serve latency --timeout 0.2
        finish server)sh");
    check_ended(all.at(0), 1, "in use");
    check_ended(all.at(1), 1, "127.0.0.1");
    check_ended(all.at(2), 1, "no client came");
}

TEST_CASE("an echo server waits for all its clients, and one process prints their total") {
    const auto all = processes(R"sh(
        serve echo --threads 2 --clients 5
        options="-S 8,20k -I 50 -W 8 -v -c sread --json"
        visit first echo --threads 3 $options
        visit second echo --threads 2 $options
        finish server first second)sh");
    check_all_well(all);
    const auto lines = test::Outcome{0, all[0].output + all[1].output + all[2].output, ""}.json();
    REQUIRE(lines.size() == 2);
    for (const auto& line : lines) {
        CAPTURE(line.dump());
        CHECK((line["threads"] == 2 && line["clients"] == 5 && line["ranks"] == 3 && line["window"] == 8));
        CHECK((line["iterations"] == 50 && line["round_trips"] == 250));
    }
}

TEST_CASE("of two echo clients with different options, the later is turned away") {
    const auto all = processes(R"sh(
        serve echo --clients 2
        visit first echo -I 5
        visit second echo -I 6
        eventually 'gone $first || gone $second'
        if gone $first; then later=first earlier=second count=6; else later=second earlier=first count=5; fi
        visit third echo -I $count
        finish $later $earlier third server)sh");
    check_ended(all.at(0), 1, "the same as the first client's");
    check_all_well({all.begin() + 1, all.end()});
    CHECK_CONTAINS(all.at(1).output, "Mops/s");
    CHECK(all.at(2).output.empty());
    CHECK_CONTAINS(all.at(3).output, "Mops/s");
}

TEST_CASE("each thread of an echo server is pinned to a core of its own", "[more]") {
    if (test::shell("(( $(nproc) >= 2 && $(lscpu -p=CORE | grep -v '#' | sort -u | wc -l) >= 2 ))").status != 0) {
        SKIP_TEST("it needs two cores");
    }
    const auto all = processes(R"sh(
        serve echo --threads 2
        visit client echo --duration 1000s
        pinned() { cat /proc/$server/task/*/status 2>/dev/null | grep Cpus_allowed_list | sort -u | wc -l; }
        eventually '(( $(pinned) == 3 ))'
        kill -9 $client
        finish server)sh");
    check_ended(all.at(0), 1);
}

TEST_CASE("echo runs as a job until its stop signal, even with a window that the server's backlog cannot hold") {
    const auto outcome = test::shell(
        "WEFT_BACKLOG=256k weft-run -n 3 --bind none weft-bench echo --threads 2 "
        "-S 8,100k -W 100 --duration 100ms -v --json");
    check_ended(outcome, 0);
    REQUIRE(outcome.lines().size() == 2);
    for (const auto& line : outcome.json()) {
        CAPTURE(line.dump());
        CHECK((line["ranks"] == 3 && line["threads"] == 2 && line["clients"] == 4 && line["round_trips"] > 0));
        CHECK(line["round_trips"].get<double>() / line["messages_per_s"].get<double>() >= 0.1);
    }
}
