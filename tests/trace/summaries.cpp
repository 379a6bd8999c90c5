#include "support/catch.hpp"
#include "support/shell.hpp"

using test::shell;

TEST_CASE("WEFT_STATS gives each rank's counts on standard error, whatever the level of the log") {
    const auto outcome = shell("WEFT_STATS=on WEFT_LOG=off weft-run -n 2 trace-probe");
    CHECK(outcome.status == 0);
    CHECK(outcome.output.empty());
    for (const std::string rank : {"weft[0]: ", "weft[1]: "}) {
        CHECK_CONTAINS(outcome.errors, rank + "time: ");
        CHECK_CONTAINS(outcome.errors, rank + "messages: 101 sent (808 B, 0 large), 101 handled (808 B, 0 large)\n");
    }
    CHECK(!test::contains(outcome.errors, "Handler"));
    CHECK_CONTAINS(shell("WEFT_STATS=on trace-probe workers").errors, "weft[0]: worker 1: messages: 100 sent");
}

TEST_CASE("the summary's advice names a slow handler, and the rank that its sender waited for") {
    const auto outcome = shell("WEFT_STATS=on weft-run -n 2 trace-probe flood");
    CHECK_CONTAINS(outcome.errors, "weft[1]: advice: Handler 7 took ");
    CHECK_CONTAINS(outcome.errors, "weft[0]: advice: Messages waited ");
    CHECK_CONTAINS(outcome.errors, "for credit or room at rank 1.");
}

TEST_CASE("the summary's advice tells when small messages are not packed") {
    const std::string stream = "WEFT_STATS=on weft-run -n 2 weft-bench rate -I 20000";
    CHECK_CONTAINS(shell("WEFT_AGGREGATE=off " + stream).errors, "since WEFT_AGGREGATE is off");
    CHECK(!test::contains(shell(stream).errors, "Small messages"));
}
