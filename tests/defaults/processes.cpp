// Correct programs under default settings, as real processes.

#include "paths/namespaces.hpp"

using namespace test;

namespace {

std::string job_of(const std::string& name) {
    return "weft-run -n 2 --timeout 150 defaults-probe " + name;
}

std::string on_each_path() {
    return GENERATE("", "FI_PROVIDER=tcp ");
}

}  // namespace

TEST_CASE("a rank that is outside weft sends what it has accepted and serves its peers, and runs no code of its own") {
    const std::string settings = GENERATE("", "FI_PROVIDER=tcp ", "FI_PROVIDER=shm ");
    shell_ok(settings + job_of("absent"));
}

TEST_CASE("no message is lost or repeated while the helper takes frames that the program is appending to") {
    const std::string binding = GENERATE("", " --bind none");
    shell_ok("weft-run -n 2 --timeout 150" + binding + " defaults-probe appending");
}

TEST_CASE("the helper blocks every signal, and a program may exit while it runs") {
    const Outcome outcome = shell_ok(on_each_path() + "defaults-probe exiting");
    REQUIRE(outcome.lines().size() == 1);
    // Nobody can block SIGKILL or SIGSTOP, and the C library unblocks two signals of its own once the thread runs.
    const std::uint64_t blocked = std::stoull(outcome.lines()[0].substr(sizeof("SigBlk:")), nullptr, 16);
    if (!sanitized()) CHECK((blocked | 0x180040100U) == UINT64_MAX);
}

TEST_CASE("a forked child that exits leaves its parent's job alone") {
    if (sanitized()) SKIP_TEST("a sanitizer looks for the parent's threads at the child's exit");
    shell_ok(on_each_path() + job_of("child-exits"));
}

TEST_CASE("a killed rank is noticed although a child that it forked or spawned lives") {
    const std::string job = GENERATE("child-survives", "spawned-child-survives");
    const Outcome outcome = shell(on_each_path() + job_of(job));
    CAPTURE(outcome.errors);
    CHECK(outcome.status == 0);
    CHECK_CONTAINS(outcome.output, "rank 1 has failed");
}

TEST_CASE("a runtime can be destroyed in the middle of a get") {
    shell_ok(on_each_path() + job_of("leaves-in-a-get"));
}

TEST_CASE("workers that do not poll keep no message from one that does") {
    shell_ok("FI_OFI_RXM_MSG_RX_SIZE=16 " + job_of("idle-workers"));  // or the idle provider takes 70 MiB for each
}

TEST_CASE("closing after a burst waits for a stopped peer, and ends within seconds if the peer has gone") {
    const std::string path = on_each_path();
    const std::string stopped = shell_ok(path + job_of("close-stopped")).lines().at(0);
    REQUIRE(stopped.starts_with("done "));
    CHECK(std::stod(stopped.substr(5)) >= 2);
    CHECK(std::stod(stopped.substr(5)) < 7);
    const std::string killed =
        shell(path + "weft-run -n 2 --keep-going --timeout 150 defaults-probe close-killed").lines().at(1);
    REQUIRE(killed.starts_with("peer_failed "));
    CHECK(std::stod(killed.substr(12)) < 5);
}

TEST_CASE("a connection that the provider can never make is an error that names both ranks and the cause", "[long]") {
    const Outcome outcome = shell("FI_PROVIDER='tcp;ofi_rxm' " + job_of("never-connects"));
    CAPTURE(outcome.errors);
    CHECK(outcome.status == 0);
    CHECK_CONTAINS(outcome.output, " has failed: tcp;ofi_rxm makes no connection to it from rank ");
    CHECK_CONTAINS(outcome.output, "FI_OFI_RXM_BUFFER_SIZE");
}

TEST_CASE("a put from a host that was lost never lands in memory that is the program's again", "[long]") {
    if (!can_isolate()) return;
    const Outcome outcome = shell(R"(cat >run <<'END'
await() { until [[ -e $1 ]]; do ((SECONDS < 150)); sleep 0.01; done; }
FI_PROVIDER=tcp weft-run -n 2 --timeout 150 bash -c 'hosts=(ash birch); exec ip netns exec ${hosts[WEFT_RANK]} defaults-probe lost-host' &
await putting
ip link set birch nomaster
await reused
ip link set birch master switch
touch mended
wait $!
END
isolated with-hosts bash -e run)");
    CAPTURE(outcome.errors);
    CHECK(outcome.status == 0);
}

TEST_CASE("a worker can hold 65,535 groups, whichever its neighbour holds", "[long]") {
    if (sanitized()) SKIP_TEST("so many splits take too long under a sanitizer");
    CHECK_CONTAINS(shell_ok(job_of("many-groups")).output, "already holds 65535 groups");
}
