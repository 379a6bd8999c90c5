// weft-bench's CSV, and its measurement of every pair.

#include "bench/pair_schedule.hpp"
#include "common/csv_file.hpp"
#include "paths/namespaces.hpp"

#include <set>
#include <sstream>

using test::shell;
using test::shell_ok;
using tool::bench::Pair;

namespace {

std::vector<std::string> cells_of(const std::string& line) {
    std::vector<std::string> cells;
    std::istringstream text(line + ',');
    for (std::string cell; std::getline(text, cell, ',');) cells.push_back(cell);
    return cells;
}

}  // namespace

TEST_CASE("the CSV file has the columns that users have stored, and the values of the JSON") {
    const std::string test = GENERATE("latency", "rate", "echo", "put --pairs");
    const auto lines =
        shell_ok("weft-run -n 2 weft-bench " + test + " -S 8 -I 20 --json --csv out.csv; cat out.csv").lines();
    REQUIRE(lines.size() == 3);
    CHECK(lines[1].starts_with(
        "test,provider,ranks,size,iterations,messages_per_s,bytes_per_s,max_rss_bytes,latency_iterations,mean_us,"
        "p50_us,p99_us,p999_us,threads,clients,window,round_trips,from,to,from_host,to_host,slow"));
    const auto columns = cells_of(lines[1]);
    const auto cells = cells_of(lines[2]);
    REQUIRE(cells.size() == columns.size());
    nlohmann::json from_csv;
    for (std::size_t index = 0; index < cells.size(); ++index) {
        std::string cell = cells[index];
        if (columns[index] == "test" || columns[index] == "provider" || columns[index].ends_with("host")) {
            if (!cell.empty() && !cell.starts_with('"')) cell.insert(0, 1, '"').push_back('"');
        }
        if (!cell.empty()) from_csv[columns[index]] = nlohmann::json::parse(cell);
    }
    CHECK(from_csv == nlohmann::json::parse(lines[0]));
}

TEST_CASE("CSV on standard output takes the place of the table, and a bad path fails before the run") {
    CHECK(shell_ok("weft-run -n 2 weft-bench rate -S 8,64 -I 20 --csv -").lines().size() == 3);
    const auto outcome = shell("weft-run -n 2 weft-bench rate --duration 1h --csv no/such.csv");
    CHECK(outcome.status == 1);
    CHECK_CONTAINS(outcome.errors, "cannot write the CSV file \"no/such.csv\"");
}

TEST_CASE("a host's name stays text in a spreadsheet") {
    CHECK(tool::CsvFile::field("node-1") == "node-1");
    CHECK(tool::CsvFile::field("a,\"b\"\n") == "\"a,\"\"b\"\"\n\"");
    CHECK(tool::CsvFile::field("=1+1") == "\"'=1+1\"");
}

TEST_CASE("the schedule has each pair once, with both of its ranks agreed and no host in two at a time") {
    const std::string layout = GENERATE("aa", "ab", "aaaaa", "abcde", "abcdef", "aabbbc", "abcabcdd");
    std::vector<std::string> hosts;
    for (const char host : layout) hosts.emplace_back(1, host);
    const tool::bench::PairSchedule schedule(hosts);
    std::set<Pair> measured;
    for (std::size_t round = 0; round < schedule.rounds(); ++round) {
        for (std::size_t step = 0; step < schedule.steps_in(round); ++step) {
            std::map<std::string, Pair> busy;
            for (std::uint32_t rank = 0; rank < hosts.size(); ++rank) {
                const std::optional<Pair> pair = schedule.pair_of(rank, round, step);
                if (!pair) continue;
                CHECK((pair->from < pair->to && busy.try_emplace(hosts[rank], *pair).first->second == *pair));
                CHECK((schedule.pair_of(pair->from + pair->to - rank, round, step) == pair));
                if (rank == pair->from) CHECK(measured.insert(*pair).second);
            }
        }
    }
    CHECK(measured.size() == hosts.size() * (hosts.size() - 1) / 2);
}

TEST_CASE("each test of two ranks runs between every pair, with its data checked") {
    const std::string test = GENERATE("latency", "rate -c fd", "bandwidth", "tagged", "put", "get", "atomic");
    const auto lines = shell_ok("weft-run -n 3 weft-bench " + test + " --pairs -I 5 -v --json").json();
    std::string pairs;
    for (const auto& line : lines) {
        CHECK((line["messages_per_s"] > 0 && line["ranks"] == 3 && line["slow"].is_boolean()));
        pairs += line["from"].dump() + line["to"].dump() + ' ';
    }
    CHECK(pairs == "01 02 12 ");
}

TEST_CASE("the links of a host whose port is slow are named, and so is the host", "[more]") {
    if (!test::can_isolate()) return;
    // All are shaped, so that the machine's load does not decide.
    const auto outcome = shell_ok(R"(cat >job <<'END'
for host in ash birch; do tc qdisc add dev $host root tbf rate 100mbit burst 16k limit 4m; done
tc qdisc add dev cedar root tbf rate 4mbit burst 16k limit 4m
weft-run -n 3 bash -c 'set -- ash birch cedar; shift $WEFT_RANK; exec on-host $1 weft-bench bandwidth --pairs -S 64k -I 4 -w 1'
END
isolated with-hosts bash -e job)");
    CHECK_CONTAINS(outcome.output, "# slow: rank 0 on ash with rank 2 on cedar takes ");
    CHECK_CONTAINS(outcome.output, "# slow: rank 1 on birch with rank 2 on cedar takes ");
    CHECK_CONTAINS(outcome.output, "# every link of cedar to another host is slow\n# slow links: 2 of 3\n");
}
