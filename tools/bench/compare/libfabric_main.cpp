#include "bench/compare/libfabric.hpp"
#include "bench/driver.hpp"

namespace tool::bench {
namespace {

void run_on_libfabric(const Test& test, Options& options) {
    // weft's own traffic goes through shared memory, and leaves the provider to the test.
    weft::Runtime runtime({.settings = {.local = weft::Local::on}});
    Waiter waiter(runtime.worker());
    JobTeam team(waiter);
    LibfabricBackend backend(runtime, team);
    sweep(backend, test, options, {runtime.provider().provider, backend.rank() == 0});
    runtime.close();
}

}  // namespace
}  // namespace tool::bench

int main(int argc, char** argv) {
    using namespace tool::bench;
    return run_program(
        {"weft-bench-libfabric", "Runs weft-bench's tests on bare libfabric, between two ranks.",
         "  FI_PROVIDER=tcp weft-run -n 2 weft-bench-libfabric latency", libfabric_tests, run_on_libfabric},
        argc, argv);
}
