#include "support/catch.hpp"
#include "support/shell.hpp"

#include <algorithm>

using test::shell;
using test::shell_ok;
using Lines = std::vector<std::string>;

TEST_CASE("weft-run gives each rank its number and its arguments untouched, and rank 0 the input") {
    Lines lines = shell_ok(R"sh(
        echo typed | weft-run -n 3 bash -c 'echo "$WEFT_RANK/$WEFT_SIZE $(printf "[%s]" "$@") $(cat)"' - -n 'a b' '' --help
    )sh")
                      .lines();
    std::sort(lines.begin(), lines.end());
    CHECK(lines == Lines{"0/3 [-n][a b][][--help] typed", "1/3 [-n][a b][][--help] ", "2/3 [-n][a b][][--help] "});
}

TEST_CASE("weft-run passes output on in whole lines, even very long ones and a last one with no end") {
    const Lines lines = shell_ok(R"sh(
        weft-run -n 4 bash -c '
            for _ in $(seq 20); do for _ in 1 2 3; do head -c 50000 /dev/zero | tr "\0" $WEFT_RANK; done; echo; done >&$((1 + WEFT_RANK % 2))
            printf $WEFT_RANK' 2>&1 | cat
    )sh")
                            .lines();
    CHECK(lines.size() == 84);
    for (const std::string& line : lines) {
        CHECK((line.size() == 150'000 || line.size() == 1));
        CHECK(line.find_first_not_of(line[0]) == std::string::npos);
    }
}

TEST_CASE("weft-run names a rank that fails and ends the others, even one that ignores the request") {
    const auto outcome = shell(R"sh(
        weft-run -n 3 bash -c 'trap "" TERM; touch up.$WEFT_RANK
            if [ $WEFT_RANK = 1 ]; then until [ -e up.0 -a -e up.2 ]; do sleep 0.01; done; kill -SEGV $$; fi; sleep 600'
    )sh");
    CHECK(outcome.status == 1);
    CHECK_CONTAINS(outcome.errors, "weft-run: rank 1 was killed by signal 11 (SIGSEGV)");
}

TEST_CASE("weft-run --keep-going lets the others finish, and still fails") {
    const auto outcome = shell(R"sh(
        weft-run -n 2 --keep-going bash -c '[ $WEFT_RANK = 0 ] && exit 7; until grep -q status log; do sleep 0.01; done; echo finished' 2>log
        status=$?; cat log >&2; exit $status
    )sh");
    CHECK(outcome.status == 1);
    CHECK(outcome.output == "finished\n");
    CHECK(outcome.errors == "weft-run: rank 0 exited with status 7\n");
}

TEST_CASE("weft-run --timeout ends the job and names who was running, though nobody reads its output") {
    const auto outcome = shell(R"sh(
        weft-run -n 2 --timeout 0.5 bash -c 'echo $$ >pid.$WEFT_RANK; exec yes' 2>log |
            { eventually '[ -s pid.1 ] && gone $(cat pid.1)'; cat >/dev/null; }
        echo "${PIPESTATUS[0]}"; cat log
    )sh");
    CHECK_CONTAINS(outcome.output, "1\nweft-run: ending the job: timed out after 0.5 s with rank");
}

TEST_CASE("weft-run ends the job when its reader has gone") {
    const auto outcome = shell(R"(weft-run -n 2 yes | head -1; echo "${PIPESTATUS[0]}")");
    CHECK(outcome.output == "y\n1\n");
}

TEST_CASE("no rank, child of a rank or shm file outlives weft-run, however it ends") {
    const std::string signal = GENERATE("KILL", "TERM");
    const auto outcome = shell("signal=" + signal + R"sh(
        weft-run -n 2 bash -c 'echo $WEFT_JOB >job; weft-bench latency -p shm -I 1e12 & echo $! >pid.$WEFT_RANK; wait' &
        files() { find /dev/shm -name "weft-$(cat job)-*" | wc -l; }
        eventually '[ -s pid.0 ] && [ -s pid.1 ] && [ $(files) = 2 ]'
        kill -$signal $!
        eventually 'gone $(cat pid.0) && gone $(cat pid.1) && [ $(files) = 0 ]'
    )sh");
    CAPTURE(outcome.errors);
    CHECK(outcome.status == 0);
}

TEST_CASE("weft-run removes the shm file of a rank that was killed") {
    const auto outcome = shell(R"sh(
        weft-run -n 2 bash -c 'echo $WEFT_JOB >job; echo $$ >pid.$WEFT_RANK; exec weft-bench latency -p shm -I 1e12' &
        files() { find /dev/shm -name "weft-$(cat job)-*" | wc -l; }
        eventually '[ -s pid.1 ] && [ $(files) = 2 ]'
        kill -KILL $(cat pid.1); wait $!; echo $? $(files)
    )sh");
    CHECK(outcome.output == "1 0\n");
    CHECK_CONTAINS(outcome.errors, "rank 1 was killed by signal 9 (SIGKILL)");
}

TEST_CASE("weft-run binds ranks to cores of their own when there are enough") {
    const std::string allowed = "grep Cpus_allowed_list /proc/self/status";
    const std::string own = shell_ok(allowed).lines().at(0);
    CHECK(shell_ok("weft-run -n 2 --bind none " + allowed).lines() == Lines{own, own});
    CHECK(shell_ok("weft-run -n $(($(nproc) + 1)) " + allowed + " | sort -u").lines() == Lines{own});
    if (std::stoi(shell_ok("lscpu -p=core | grep -v '#' | sort -u | wc -l").output) < 2 ||
        shell_ok("nproc").output == "1\n") {
        SKIP_TEST("it needs two cores");
    }
    CHECK(shell_ok("weft-run -n 2 " + allowed + " | sort -u").lines().size() == 2);
}

TEST_CASE("a rank that ends without joining is the others' error, not a hang") {
    const auto outcome = shell("weft-run -n 3 bash -c '[ $WEFT_RANK = 1 ] || exec hello'");
    CHECK(outcome.status == 1);
    CHECK_CONTAINS(outcome.errors, "rank 1 has ended or left without joining");
}

TEST_CASE("a launcher that is there but unusable is an error, not a job of one") {
    CHECK_CONTAINS(shell("WEFT_LAUNCHER_FD=99 hello").errors, "which is not weft-run's socket");
    CHECK_CONTAINS(shell("OMPI_COMM_WORLD_SIZE=4 hello").errors, "offers neither PMIx nor PMI");
}

TEST_CASE("ranks on several hosts that have only loopback or shm get an error, not a hang") {
    if (shell("unshare -ru hostname elsewhere").status != 0) SKIP_TEST("it needs namespaces, to rename the host");
    const std::string job = " FI_TCP_IFACE=lo weft-run -n 2 unshare -ru bash -c 'hostname host$WEFT_RANK; exec hello'";
    CHECK_CONTAINS(shell("FI_PROVIDER=tcp" + job).errors, "only a loopback address here");
    CHECK_CONTAINS(shell("FI_PROVIDER=shm" + job).errors, "it reaches only one host");
}
