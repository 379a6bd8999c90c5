#include "support/catch.hpp"
#include "support/shell.hpp"

#include <map>

using test::shell;
using test::shell_ok;

TEST_CASE("every tool has help with examples, and a version") {
    const std::string tool =
        GENERATE("weft-run", "weft-info", "weft-bench", "weft-check", "weft-probe", "weft-compare");
    CHECK_CONTAINS(shell_ok(tool + " --help").output, "Example");
    CHECK(shell_ok(tool + " --version").output == tool + " " WEFT_VERSION "\n");
}

TEST_CASE("wrong use ends with status 2 and the cause on standard error") {
    using Case = std::pair<std::string, std::string>;
    const Case wrong = GENERATE(
        Case{"weft-run true", "--ranks"}, Case{"weft-run -n 0 true", "--ranks"}, Case{"weft-run -n 2", "no program"},
        Case{"weft-run -n 2 --fast true", "--fast"}, Case{"weft-run -n 1 --timeout -1 true", "--timeout"},
        Case{"weft-info --bogus", "--bogus"}, Case{"weft-bench", "TEST"}, Case{"weft-bench speed", "speed"},
        Case{"weft-bench rate -S 8,4q", "\"4q\" is not a size"}, Case{"weft-bench rate -S ''", "-S"},
        Case{"weft-bench rate -I 0", "at least 1"}, Case{"weft-bench rate -I -5", "-5"},
        Case{"weft-bench rate -c $'a\\nb'", "a\\x0ab"}, Case{"weft-bench rate localhost:9228", "A port goes in"},
        Case{"weft-bench rate -s '[::1'", "-s"}, Case{"weft-bench rate -B 65536", "65535"},
        Case{"weft-bench rate ::1 -P 0", "--port"}, Case{"weft-bench rate ::1 --timeout nan", "--timeout"},
        Case{"weft-bench rate --threads 2", "for echo"}, Case{"weft-bench echo --threads 0", "--threads"},
        Case{"weft-bench echo --clients 1m", "at most 65536"}, Case{"weft-bench echo -I 5 --duration 1s", "excludes"},
        Case{"weft-bench atomic -S 8,3", "4 or 8 bytes, not 3"}, Case{"weft-bench allreduce -S 6", "a multiple of 4"},
        Case{"weft-bench incast --pairs", "between two ranks"}, Case{"weft-bench rate --pairs", "needs a job"},
        Case{"weft-bench rate --json --csv -", "cannot share"}, Case{"weft-compare speed", "speed"},
        Case{"intsort --class B", "S or A"}, Case{"intsort --seed -1", "X must"}, Case{"halo --steps", "--steps must"},
        Case{"halo --size 0", "--size must"}, Case{"steal --fast", "usage"}, Case{"gups --log2-size 99", "usage"},
        Case{"uts --geometric 4", "DEPTH"});
    const auto outcome = shell(wrong.first);
    CAPTURE(wrong.first);
    CHECK(outcome.status == 2);
    CHECK(outcome.output.empty());
    CHECK_CONTAINS(outcome.errors, wrong.second);
}

TEST_CASE("a failure ends with status 1 and the cause on standard error") {
    using Case = std::pair<std::string, std::string>;
    const Case failing = GENERATE(
        Case{"weft-run -n 2 ./no-such-program", "cannot run \"./no-such-program\""},
        Case{"FI_PROVIDER=nonesuch weft-run -n 2 hello", "FI_PROVIDER=\"nonesuch\" matches no"},
        Case{"FI_PROVIDER=' tcp' weft-info", "does not ignore blanks"},
        Case{"FI_PROVIDER= hello", "FI_PROVIDER is set but empty"},
        Case{"FI_PROVIDER=shm weft-info -p tcp", "\"tcp\" with FI_PROVIDER=\"shm\""},
        Case{"WEFT_MEMORY=lots weft-info --settings", "WEFT_MEMORY is \"lots\""},
        Case{"WEFT_PROGRESS=2 weft-run -n 2 weft-bench rate", "WEFT_PROGRESS is \"2\""},
        Case{"weft-run -n 1 weft-bench rate", "two ranks"}, Case{"weft-info --settings >/dev/full", "cannot write"});
    const auto outcome = shell(failing.first);
    CAPTURE(failing.first);
    CHECK(outcome.status == 1);
    CHECK_CONTAINS(outcome.errors, failing.second);
}

TEST_CASE("weft-info names the provider that FI_PROVIDER or an option picks, and a reason for each other") {
    const auto info = [](const std::string& command) { return shell_ok(command + " --json").json().at(0); };
    const auto chosen = info("weft-info -p tcp");
    const bool native = chosen["libfabric"] != "1.17";
    CHECK(chosen["provider"] == (native ? "tcp" : "tcp;ofi_rxm"));
    CHECK(chosen["local"] == false);
    CHECK(chosen["rejected"].size() >= 3);
    for (const auto& rejected : chosen["rejected"]) CHECK(!rejected["reason"].get<std::string>().empty());

    CHECK(info("FI_PROVIDER=TCP weft-info")["provider"] == chosen["provider"]);
    CHECK(info("FI_PROVIDER=shm,tcp weft-info")["provider"] == chosen["provider"]);
    CHECK(info("FI_PROVIDER=^efa,verbs,shm weft-info")["provider"] == chosen["provider"]);
    CHECK(info("FI_PROVIDER='tcp;ofi_rxm' weft-info")["provider"] == "tcp;ofi_rxm");
    CHECK(info("FI_PROVIDER=shm weft-info")["provider"] == "shm");
    CHECK(shell_ok("weft-run -n 3 weft-info --json").json().size() == 1);
}

TEST_CASE("weft-info prints the protocol of each operation by its size") {
    const auto info = shell_ok("weft-info -p tcp --json").json().at(0);
    using Names = std::vector<std::string>;
    std::map<std::string, Names> protocols;
    for (const auto& range : info["protocols"]) protocols[range["operation"]].push_back(range["protocol"]);
    CHECK(protocols["tagged"] == Names{"eager", "eager, in fragments", "rendezvous, by RMA read"});
    CHECK(protocols["get"] == Names{"eager", "RMA read"});
}

TEST_CASE("a misspelt variable draws one warning, on standard error") {
    const auto outcome = shell("WEFT_AGREGATE=off weft-run -n 3 hello");
    CHECK(outcome.status == 0);
    CHECK(outcome.lines().size() == 3);
    CHECK(outcome.errors ==
          "weft[0]: warning: WEFT_AGREGATE is not a setting, and is ignored. The nearest is WEFT_AGGREGATE.\n");
}

TEST_CASE("the manual has every setting as the library has it") {
    const std::string manual = shell_ok("cat '" WEFT_SOURCE_DIR "/docs/settings.md'").output;
    for (const auto& setting : shell_ok("weft-info --settings --json").json()) {
        const auto field = [&](const char* name) { return setting[name].get<std::string>(); };
        const std::string row = "| `" + field("name") + "` | " + field("allowed") + " | " + field("default") + " | " +
                                field("meaning") + " |";
        CAPTURE(row);
        CHECK(test::contains(manual, row));
    }
}

TEST_CASE("each benchmark prints a line of JSON for each size, with its data checked, in each way of waiting") {
    using Case = std::pair<std::string, std::string>;
    const Case run = GENERATE(Case{"latency", "-c spin"}, Case{"latency", "-c fd"}, Case{"rate", "-c yield -W 7"},
                              Case{"bandwidth", "-c sread"}, Case{"incast", "--delay 1us -w 0"});
    const int ranks = run.first == "incast" ? 4 : 2;
    const auto lines = shell_ok("weft-run -n " + std::to_string(ranks) + " weft-bench " + run.first + " " + run.second +
                                " -p tcp -S '0, 8,4k,100K' -I 100 -v --json")
                           .json();
    const std::vector<std::size_t> sizes{0, 8, 4096, 102'400};
    REQUIRE(lines.size() == sizes.size());
    for (std::size_t index = 0; index < sizes.size(); ++index) {
        const auto& line = lines[index];
        CAPTURE(line.dump());
        CHECK((line["test"] == run.first && line["ranks"] == ranks && line["size"] == sizes[index]));
        CHECK((line["iterations"] == 100 && line["messages_per_s"] > 0 && line["max_rss_bytes"] > 1'000'000));
        CHECK(line["bytes_per_s"] == line["messages_per_s"].get<double>() * static_cast<double>(sizes[index]));
        CHECK(line.contains("mean_us") == (run.first == "latency"));
        if (run.first == "latency") CHECK((line["p50_us"] > 0 && line["p50_us"] <= line["p999_us"]));
    }
}

TEST_CASE("each test of an operation gives latency and rate for each size, checked, in each way of waiting") {
    struct Case {
        std::string test;
        int ranks;
        std::string flags;
        std::vector<std::size_t> sizes;
    };
    const std::string list = "-S 0,1,4k,100K";
    const std::vector<std::size_t> listed{0, 1, 4096, 102'400};
    const Case run =
        GENERATE_COPY(Case{"tagged", 2, list, listed}, Case{"put", 2, list, listed}, Case{"get", 2, list, listed},
                      Case{"atomic", 2, "-S all", {4, 8}}, Case{"barrier", 3, "-S 8,16", {0}},
                      Case{"allreduce", 3, "-S 0,4,100K", {0, 4, 102'400}});
    const std::string way = GENERATE("spin", "yield -W 7", "sread -W 1 -w 0", "fd -W 1g");
    // More ranks than cores would spin for a whole time slice at each step.
    const int ranks = way == "spin" ? 2 : run.ranks;
    const std::string command = "weft-run -n " + std::to_string(ranks) + " weft-bench " + run.test + " " + run.flags +
                                " -c " + way + " -p tcp -I 20 -v --json";
    CAPTURE(command);
    const auto lines = shell_ok(command).json();
    REQUIRE(lines.size() == run.sizes.size());
    for (std::size_t index = 0; index < lines.size(); ++index) {
        const auto& line = lines[index];
        CAPTURE(line.dump());
        CHECK((line["test"] == run.test && line["ranks"] == ranks && line["size"] == run.sizes[index]));
        CHECK((line["iterations"] == 20 && line["latency_iterations"] == 20 && line["messages_per_s"] > 0));
        CHECK((line["mean_us"] > 0 && line["p50_us"] > 0 && line["p50_us"] <= line["p999_us"]));
    }
}

TEST_CASE("the comparison reports a ratio for each measurement, or for those that are named") {
    const auto compare = [](const std::string& names) {
        std::string found;
        for (const auto& line : shell_ok("weft-run -n 2 weft-compare -p tcp --rounds 1 --json " + names).json()) {
            CHECK(line["ratio"] > 0);
            CHECK(line["ratio"] == line["weft"].get<double>() / line["baseline"].get<double>());
            found += line["test"].get<std::string>() + "/" + line["against"].get<std::string>() + ",";
        }
        return found;
    };
    CHECK(compare("") ==
          "latency/fi_inject,rate/fi_inject,tagged/active messages,put/fi_write,get/fi_read,atomic/active messages,"
          "threads/two processes,");
    CHECK(compare("atomic") == "atomic/active messages,");
}
