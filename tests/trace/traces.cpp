#include "support/catch.hpp"
#include "support/shell.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

using nlohmann::json;
using test::shell;
using test::shell_ok;

namespace {

std::int64_t nanoseconds(const json& microseconds) {
    return std::llround(microseconds.get<double>() * 1000);
}

struct Trace {
    /// From a script that ends by printing it.
    explicit Trace(const test::Outcome& outcome) {
        CAPTURE(outcome.errors);
        const json whole = json::parse(outcome.output);
        REQUIRE(whole["otherData"]["weft_trace"] == 1);
        events = whole["traceEvents"].get<std::vector<json>>();
    }

    [[nodiscard]] std::vector<json> named(const std::string& name, int rank) const {
        std::vector<json> found;
        std::ranges::copy_if(events, std::back_inserter(found),
                             [&](const json& event) { return event["name"] == name && event["pid"] == rank; });
        return found;
    }

    [[nodiscard]] int messages_of(const std::string& handler, int rank) const {
        int count = 0;
        for (const json& event : named(handler, rank)) count += event["args"]["messages"].get<int>();
        return count;
    }

    [[nodiscard]] json facts_of(int rank) const { return named("weft", rank).at(0)["args"]; }

    std::vector<json> events;
};

/// A viewer drops a slice that overlaps another of its thread only in part, and an arrow that lies in none.
void check_nesting(const Trace& trace) {
    std::map<std::pair<int, int>, std::multimap<std::int64_t, std::int64_t>> threads;
    for (const json& event : trace.events) {
        if (event["ph"] != "X") continue;
        const std::int64_t begin = nanoseconds(event["ts"]);
        threads[{event["pid"], event["tid"]}].emplace(begin, begin + nanoseconds(event["dur"]));
    }
    int overlaps = 0;
    for (const auto& [thread, slices] : threads) {
        std::vector<std::int64_t> open;
        for (const auto& [begin, end] : slices) {
            while (!open.empty() && open.back() <= begin) open.pop_back();
            if (!open.empty() && end > open.back()) ++overlaps;
            open.push_back(end);
        }
    }
    CHECK(overlaps == 0);
    const auto lies_outside = [&](const json& event) {
        if (event["ph"] != "s" && event["ph"] != "f") return false;
        const auto& slices = threads[{event["pid"], event["tid"]}];
        const auto after = slices.upper_bound(nanoseconds(event["ts"]));
        return after == slices.begin() || std::prev(after)->second < nanoseconds(event["ts"]);
    };
    CHECK(std::ranges::count_if(trace.events, lies_outside) == 0);
}

/// Every arrival has a departure that is no later than it. Returns the ranks that the arrows join.
std::set<std::pair<int, int>> check_arrows(const Trace& trace) {
    std::map<std::uint64_t, json> starts;
    for (const json& event : trace.events) {
        if (event["ph"] == "s") REQUIRE(starts.emplace(event["id"], event).second);
    }
    std::set<std::pair<int, int>> joined;
    for (const json& event : trace.events) {
        if (event["ph"] != "f") continue;
        REQUIRE(starts.contains(event["id"]));
        const json& start = starts[event["id"]];
        REQUIRE(nanoseconds(start["ts"]) <= nanoseconds(event["ts"]));
        joined.emplace(start["pid"], event["pid"]);
    }
    return joined;
}

}  // namespace

TEST_CASE("a job's trace is one file with each rank's handlers and waits, and arrows between them") {
    const std::string path = GENERATE("", "FI_PROVIDER=tcp", "FI_PROVIDER=tcp WEFT_PROGRESS=thread");
    CAPTURE(path);
    const Trace trace(shell_ok("echo stale >'a b.json'; " + path +
                               " WEFT_TRACE='a b.json' weft-run -n 3 trace-probe\n" + "cat 'a b.json'"));
    check_nesting(trace);
    const auto joined = check_arrows(trace);
    for (int rank = 0; rank < 3; ++rank) {
        CHECK(trace.named("process_name", rank).at(0)["args"]["name"].get<std::string>().starts_with("rank "));
        CHECK(trace.messages_of("handler 7", rank) == 100);
        CHECK(trace.messages_of("handler 8", rank) == 1);
        for (const char* const name : {"call", "collective", "close", "send messages", "receive reply"}) {
            CHECK(!trace.named(name, rank).empty());
        }
        CHECK(joined.contains({rank, (rank + 1) % 3}));
        CHECK(trace.facts_of(rank)["clock_bound_ns"] == 0);
    }
}

TEST_CASE("a trace has every worker and progress thread, and every runtime of a process") {
    const std::string job = GENERATE("workers", "twice");
    const Trace trace(shell_ok("WEFT_TRACE=t weft-run -n 2 trace-probe " + job + "; cat t"));
    check_nesting(trace);
    check_arrows(trace);
    CHECK(trace.messages_of("handler 7", 1) == 200);
    std::set<int> threads;
    for (const json& event : trace.named("handler 7", 1)) threads.insert(event["tid"].get<int>());
    CHECK(threads.size() == (job == "workers" ? 2 : 1));
}

TEST_CASE("a slow receiver shows as its sender's stalls") {
    const Trace trace(shell_ok("WEFT_TRACE=t weft-run -n 2 trace-probe flood; cat t"));
    std::int64_t stalled = 0;
    for (const json& event : trace.named("stalled on rank 1", 0)) {
        stalled += (event["ph"] == "e" ? 1 : -1) * nanoseconds(event["ts"]);
    }
    CHECK(stalled > 100'000'000);
    CHECK(!trace.named("room to send", 0).empty());
    CHECK(trace.named("stalled on rank 0", 1).empty());
}

TEST_CASE("ranks with different clocks are aligned within the bound that the trace gives, even if only some trace") {
    if (shell("unshare --map-root-user --time --monotonic 5 --fork true").status != 0) {
        SKIP_TEST("it needs the right to make time namespaces");
    }
    const std::string job = GENERATE("", "workers");
    const Trace trace(shell_ok(
        "FI_PROVIDER=tcp weft-run -n 4 sh -c '[ $WEFT_RANK = 3 ] || export WEFT_TRACE=t\n"
        "exec unshare --map-root-user --time --monotonic $((WEFT_RANK * 1000)) --fork --kill-child trace-probe " +
        job + "'; cat t"));
    std::int64_t widest = 0;
    for (std::int64_t rank = 0; rank < 3; ++rank) {
        const json facts = trace.facts_of(static_cast<int>(rank));
        CAPTURE(facts.dump());
        const std::int64_t bound = facts["clock_bound_ns"];
        CHECK(std::abs(facts["clock_offset_ns"].get<std::int64_t>() - rank * 1'000'000'000'000) <= bound);
        CHECK(bound < 1'000'000'000);
        widest = std::max(widest, bound);
    }
    check_nesting(trace);
    const json sent = trace.named("send messages", 1).at(0);
    const json received = trace.named("receive messages", 2).back();
    const std::int64_t delay = nanoseconds(received["ts"]) - nanoseconds(sent["ts"]);
    CHECK((delay >= -2 * widest && delay < 100'000'000'000));
    CHECK(trace.named("weft", 3).empty());
}

TEST_CASE("a trace keeps the latest events that fit its memory, and says how many it dropped") {
    const auto outcome =
        shell("WEFT_TRACE=t WEFT_TRACE_MEMORY=48k weft-run -n 2 weft-bench latency -I 2000 >&2; cat t");
    const Trace trace(outcome);
    const auto is_slice = [](const json& event) { return event["ph"] == "X" && event["pid"] == 0; };
    CHECK(std::ranges::count_if(trace.events, is_slice) == 1024);
    CHECK(!trace.named("close", 0).empty());
    CHECK_CONTAINS(outcome.errors, "lacks its first " + trace.facts_of(0)["events_dropped"].dump() + " events");
    check_nesting(trace);
}

TEST_CASE("the survivors of a dead rank still write a whole trace") {
    const Trace trace(shell("WEFT_TRACE=t weft-run -n 2 --keep-going trace-probe loss; cat t"));
    CHECK(!trace.named("collective", 0).empty());
    CHECK(trace.named("weft", 1).empty());
}

TEST_CASE("a trace that cannot be written stops the job at its start") {
    using Case = std::pair<std::string, std::string>;
    const Case bad = GENERATE(Case{"no/such/folder", "No such file"}, Case{".", "directory"},
                              Case{"/dev/null", "not a regular file"}, Case{"on", "off, or a path"});
    const auto outcome = shell("WEFT_TRACE=" + bad.first + " weft-run -n 2 trace-probe");
    CHECK(outcome.status == 1);
    CHECK_CONTAINS(outcome.errors, "WEFT_TRACE");
    CHECK_CONTAINS(outcome.errors, bad.second);
    CHECK(shell_ok("WEFT_TRACE=Off trace-probe; test -e Off || echo none").output == "none\n");
}

TEST_CASE("a rank whose trace does not fit the disk warns, and spoils neither the job nor the others' part") {
    // Rank 1 has no room for anything, whether it comes first or second.
    const auto outcome = shell(
        "FI_PROVIDER=tcp WEFT_TRACE=t weft-run -n 2 sh -c 'trap \"\" XFSZ; [ $WEFT_RANK = 0 ] || ulimit -f 2; exec "
        "trace-probe' "
        "&& cat t");
    CHECK(outcome.status == 0);
    CHECK_CONTAINS(outcome.errors, "weft[1]: warning: cannot write the trace");
    CHECK(Trace(outcome).messages_of("handler 7", 0) == 100);
}
