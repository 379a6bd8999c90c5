// The examples and tools as real jobs over Soft-RoCE.

#include "guest/guest.hpp"

#include <cmath>

using test::in_guest_failure;
using test::in_guest_ok;

namespace {

std::string run(int ranks, const std::string& program) {
    return in_guest_ok("weft-run -n " + std::to_string(ranks) + " " + program).output;
}

void check_echo(const test::Outcome& outcome, int clients) {
    const auto result = outcome.json().at(0);
    CAPTURE(result.dump());
    CHECK(result["provider"] == test::target().provider);
    CHECK(result["clients"] == clients);
    CHECK(result["round_trips"] == 300 * clients);
}

// Root may lock any amount, whatever its limit.
constexpr const char* with_little_locked_memory = "ulimit -l 64; setpriv --bounding-set -ipc_lock ";

}  // namespace

TEST_CASE("gups gives its known answer over Soft-RoCE") {
    CHECK_CONTAINS(run(3, "gups --log2-size 16"), "checksum=454873e508d2e8f9 ");
}

TEST_CASE("intsort gives the known answer for class S over Soft-RoCE") {
    CHECK_CONTAINS(run(3, "intsort --class S"), "verified=50 checksum=000004a726cabd9f ");
}

TEST_CASE("uts counts a tree over Soft-RoCE as one rank does alone") {
    const std::string tree = "uts --geometric 4 7 --seed 19 | cut -d' ' -f1-3";
    const std::string alone = run(1, tree);
    CHECK(alone.starts_with("nodes="));
    CHECK(run(3, tree) == alone);
}

TEST_CASE("halo agrees with its serial run over Soft-RoCE, with a progress thread") {
    CHECK_CONTAINS(run(3, "env WEFT_PROGRESS=thread halo --size 64 --steps 20"), "differences=0 ");
}

TEST_CASE("OpenSHMEM's puts, gets and signals work over Soft-RoCE") {
    for (const std::string group : {"rma", "ordering"}) CHECK(run(2, "shmem-checks " + group).empty());
}

TEST_CASE("OpenSHMEM gets a large array word by word over Soft-RoCE", "[exhaustive]") {
    CHECK(run(2, "shmem-checks many-gets").empty());
}

TEST_CASE("the larger gups and UTS's geometric tree give the known answers over Soft-RoCE", "[exhaustive]") {
    CHECK_CONTAINS(run(2, "gups --log2-size 20"), "checksum=3c40c182aada84cb ");
    CHECK_CONTAINS(run(2, "uts --geometric 4 10 --seed 19"), "nodes=4130071 depth=10 leaves=3305118 ");
}

TEST_CASE("echo checks every reply over Soft-RoCE, as a job and as a server with its clients") {
    const std::string options = " -S 1k -I 300 -w 0 -c sread -v --json";
    check_echo(in_guest_ok("weft-run -n 3 --bind none weft-bench echo" + options), 2);
    check_echo(in_guest_ok("serve weft-bench echo --threads 2\n"
                           "weft-bench echo 127.0.0.1 -P $port --threads 3" +
                           options + " && served"),
               3);
}

TEST_CASE("each benchmark moves the right bytes over Soft-RoCE") {
    using Case = std::pair<std::string, std::size_t>;
    // Soft-RoCE takes at most 8 MiB at a time.
    const Case benchmark =
        GENERATE(Case{"latency -S 0,8,16k -I 20 -c fd", 3}, Case{"bandwidth -S 100K,9m -I 2 -W 2 -c sread", 2},
                 Case{"tagged -S 0,4k,100K -I 10 -c yield", 3}, Case{"put -S 1,4k,100K -I 10 -c sread", 3},
                 Case{"get -S 1,4k,100K -I 10 -c fd", 3}, Case{"atomic -S all -I 10 -c sread", 2});
    const auto lines = in_guest_ok("weft-run -n 2 weft-bench " + benchmark.first + " -w 0 -v --json").json();
    CHECK(lines.size() == benchmark.second);
    for (const auto& line : lines) CHECK(line["provider"] == test::target().provider);
}

TEST_CASE("weft-check passes every check over Soft-RoCE") {
    const auto lines = in_guest_ok("weft-run -n 2 weft-check --deadline 1min --json").json();
    CHECK(lines.size() >= 20);
    for (const auto& line : lines) {
        CAPTURE(line.dump());
        CHECK(line["result"] == (line["check"] == "pairs" ? "skip" : "pass"));
        CHECK(line["provider"] == test::target().provider);
    }
}

TEST_CASE("weft-probe finds over Soft-RoCE that a server's clock is 1000 s ahead, within its own bound") {
    const auto result = in_guest_ok(R"(export WEFT_TIMESTAMPS=on
        serve unshare --time --monotonic 1000 --fork weft-probe
        weft-probe 127.0.0.1 -P $port -I 100 --interval 1ms --json && served)")
                            .json()
                            .at(0);
    CAPTURE(result.dump());
    const auto bound = result["offset_bound_ns"].get<double>();
    CHECK(result["timestamps"] == "host");
    CHECK(std::abs(result["offset_ns"].get<double>() - 1000e9) <= bound);
    CHECK(bound <= result["rtt_p50_ns"].get<double>() / 2);
}

TEST_CASE("to require the adapter's timestamps is an error on Soft-RoCE, which has none") {
    const std::string errors = in_guest_failure("WEFT_TIMESTAMPS=nic hello");
    CHECK_CONTAINS(errors, "the adapter's timestamps are required, but ");
    CHECK_CONTAINS(errors, "WEFT_TIMESTAMPS=on");
}

TEST_CASE("too little locked memory is an error that names the limit") {
    const std::string errors = in_guest_failure(with_little_locked_memory + std::string("hello"));
    CHECK_CONTAINS(errors, "ulimit -l");
    CHECK_CONTAINS(errors, "64 KiB");
}

TEST_CASE("the ranks of a host copy once under Yama's default scope, and are warned under a stricter one", "[direct]") {
    const auto job = [](const std::string& scope) {
        return test::in_guest("unset WEFT_BACKEND WEFT_LOG; setting=/proc/sys/kernel/yama/ptrace_scope; echo " + scope +
                              R"( >$setting
WEFT_LOCAL=on FI_PROVIDER=tcp setpriv --bounding-set -sys_ptrace weft-run -n 2 weft-info --json; echo 0 >$setting)");
    };
    CHECK(job("1").json().at(0).at("local_note").is_null());
    CHECK_CONTAINS(job("2").errors, "Yama's ptrace_scope is above 1");
}

TEST_CASE("with no provider named, a machine with an RDMA device uses it", "[rxm]") {
    const auto outcome =
        in_guest_ok("unset FI_PROVIDER FI_OFI_RXM_MSG_RX_SIZE; WEFT_LOCAL=off weft-run -n 2 gups --log2-size 16");
    CHECK_CONTAINS(outcome.output, "checksum=454873e508d2e8f9 ");
}

TEST_CASE("queues too large for the device are an error that names FI_UNIVERSE_SIZE", "[rxm]") {
    const std::string errors = in_guest_failure("FI_UNIVERSE_SIZE=1024 hello");
    CHECK_CONTAINS(errors, "fi_enable failed on verbs;ofi_rxm");
    CHECK_CONTAINS(errors, "Set FI_UNIVERSE_SIZE to");
}

TEST_CASE("a port with no address is an error that says so", "[rxm]") {
    const std::string errors = in_guest_failure(R"(
        trap 'ip link set dummy0 down; ip link set dummy0 up; ip address add 192.0.2.1/24 dev dummy0' EXIT
        ip address flush dev dummy0
        hello)");
    CHECK_CONTAINS(errors, "port 1 of rxe0 has no IP address");
}
