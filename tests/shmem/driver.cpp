// Runs the OpenSHMEM checks as jobs.

#include "support/catch.hpp"
#include "support/shell.hpp"

#include <string>
#include <utility>

using test::shell;
using test::shell_ok;

TEST_CASE("each group of OpenSHMEM's routines works on the heap and on global variables") {
    const std::string job = GENERATE("weft-run -n 1", "weft-run -n 2", "weft-run -n 5");
    const std::string group = GENERATE("setup", "heap", "rma", "many-gets", "atomics", "ordering", "progress", "waits",
                                       "locks", "threads", "teams", "collectives", "active-sets", "old-program");
    CHECK(shell_ok(job + " shmem-checks " + group).output.empty());
}

TEST_CASE("OpenSHMEM's variables are obeyed") {
    shell_ok("SMA_SYMMETRIC_SIZE=1 SHMEM_SYMMETRIC_SIZE=3.5mb weft-run -n 2 shmem-checks fixed-heap");
    CHECK(shell_ok("SMA_VERSION= weft-run -n 2 shmem-checks setup").output == "OpenSHMEM 1.5 on weft " WEFT_VERSION
                                                                              "\n");
    CHECK_CONTAINS(shell_ok("SHMEM_INFO=1 SHMEM_SYMMETRIC_SIZE=.5K shmem-checks setup").output, "(512)");
    for (const std::string value : {"", "lots", "-1", "1x", "nan", "1e30", "15t"}) {
        const test::Outcome outcome = shell("SHMEM_SYMMETRIC_SIZE=" + value + " shmem-checks setup");
        CHECK(outcome.status == 1);
        CHECK_CONTAINS(outcome.errors, "SHMEM_SYMMETRIC_SIZE");
    }
}

TEST_CASE("a wrong call of OpenSHMEM ends the job, and is named") {
    using Case = std::pair<std::string, std::string>;
    const auto [mistake, words] =
        GENERATE(Case{"no-init", "shmem_barrier_all: OpenSHMEM is not initialized"}, Case{"stack", "is not symmetric"},
                 Case{"constant", "is read-only"}, Case{"beyond", "shmem_putmem: 1099511627776 bytes from"},
                 Case{"overflow", "more than memory holds"}, Case{"pe", "shmem_long_atomic_inc: there is no PE 2"},
                 Case{"misaligned", "is not aligned"}, Case{"stride", "shmem_long_iput: a stride is 0"},
                 Case{"context", "shmem_ctx_long_p: the context is"}, Case{"team", "shmem_team_sync: the team is"},
                 Case{"active-set", "shmem_barrier: the active set (1, 0, 1)"}, Case{"free", "is not a block"},
                 Case{"other-block", "shmem_free: the PEs have given different blocks"},
                 Case{"unlock", "shmem_clear_lock: the lock is not set"});
    const test::Outcome outcome = shell("weft-run -n 2 shmem-checks " + mistake);
    CHECK(outcome.status == 1);
    CHECK_CONTAINS(outcome.errors, words);
}

TEST_CASE("one PE can end an OpenSHMEM job with its status") {
    CHECK_CONTAINS(shell("! weft-run -n 3 shmem-checks exit").errors, "rank 0 exited with status 5");
    CHECK(shell("weft-run -n 3 shmem-checks global-exit-0").status == 0);
    const test::Outcome outcome = shell("weft-run -n 3 shmem-checks global-exit");
    CHECK(outcome.status == 7);
    CHECK_CONTAINS(outcome.output, "last words");
}
