// The tools and halo-cuda as jobs, whose processes reach each other's device memory by IPC.

#include "support/catch.hpp"
#include "support/shell.hpp"

#include <cstdlib>
#include <regex>
#include <string>

using test::shell;
using test::shell_ok;

namespace {

constexpr const char* gpu_checks = " gpu-tagged gpu-reuse gpu-zero-copy gpu-one-sided gpu-allgather";

bool has_real_gpu() {
    return std::getenv("TEST_REAL_GPU") != nullptr;  // NOLINT(concurrency-mt-unsafe)
}

/// The sums of what the stand-in has reported in each process.
std::pair<int, int> handles_opened_and_refused(const std::string& script) {
    const test::Outcome outcome = shell("STANDIN_CUDA_REPORT=1 " + script);
    CAPTURE(outcome.output, outcome.errors);
    REQUIRE(outcome.status == 0);
    const std::regex report(R"((\d+) handles opened, (\d+) refused)");
    std::pair sums(0, 0);
    for (std::sregex_iterator each(outcome.errors.begin(), outcome.errors.end(), report);
         each != std::sregex_iterator(); ++each)
        sums = {sums.first + std::stoi((*each)[1]), sums.second + std::stoi((*each)[2])};
    return sums;
}

}  // namespace

TEST_CASE("weft-check, weft-bench and halo-cuda pass on a GPU, within a host and over tcp") {
    const std::string run = GENERATE("weft-run", "FI_PROVIDER=tcp weft-run");
    CHECK(shell_ok(run + " -n 3 weft-check --json" + gpu_checks).json().size() == 5);
    for (const char* const name : {"tagged", "put", "get"})
        CHECK(
            shell_ok(run + " -n 2 weft-bench " + name + " -D cuda -v -S 0,8,20k,1m -I 20 -W 8 --json").json().size() ==
            4);
    for (const char* const grid : {"-n 3 halo-cuda --size 40 --steps 30", "-n 2 halo-cuda --size 1100 --steps 3"})
        CHECK_CONTAINS(shell_ok(run + ' ' + grid).output, "differences=0 ");
}

TEST_CASE("each check of a GPU finds a flipped bit") {
    const test::Outcome outcome = shell(std::string("weft-run -n 2 faulty-check --json") + gpu_checks);
    REQUIRE(outcome.json().size() == 5);
    for (const nlohmann::json& row : outcome.json()) CHECK(row.at("result") == "fail");
}

TEST_CASE("weft-check runs the checks of a GPU only when asked to") {
    CHECK(!test::contains(shell_ok("weft-check --list").output, "gpu-"));
    CHECK_CONTAINS(shell_ok("weft-check --list -D cuda").output, "gpu-tagged");
}

TEST_CASE("weft-info shows the paths of a GPU's memory") {
    const std::string table = shell_ok("weft-run -n 2 weft-info").output;
    CHECK_CONTAINS(table, "rendezvous, by CUDA IPC");
    CHECK_CONTAINS(table, "GPU tagged");
}

TEST_CASE("a peer's allocation is mapped once, again when its address is used anew, and not at all if that fails") {
    if (has_real_gpu()) SKIP_TEST("it needs the stand-in for the driver");
    CHECK(handles_opened_and_refused("weft-run -n 2 weft-bench tagged -D cuda -v -S 200k -I 100") == std::pair(2, 0));
    CHECK(handles_opened_and_refused("weft-run -n 2 gpu-tests '[job]'") == std::pair(2, 0));
    CHECK(handles_opened_and_refused("weft-run -n 2 weft-check gpu-reuse") == std::pair(12, 0));
    CHECK(handles_opened_and_refused(
              "STANDIN_CUDA_NO_IPC=1 weft-run -n 2 weft-bench tagged -D cuda -v -S 200k -I 100") == std::pair(0, 2));
}

TEST_CASE("a mapping is closed when its memory has been freed or its owner is gone, and no sooner") {
    shell_ok("weft-run -n 2 gpu-tests '[mapping]' 2>&1");
    shell_ok("weft-run -n 2 gpu-tests '[shrink]' 2>&1");
}

TEST_CASE("with no GPU, the programs say so and fail") {
    const std::string program = GENERATE("weft-check -D cuda", "weft-bench tagged -D cuda", "halo-cuda");
    for (const char* const lack : {"CUDA_VISIBLE_DEVICES= ", "CUDA_VISIBLE_DEVICES= LD_LIBRARY_PATH= "}) {
        const test::Outcome outcome = shell(lack + ("weft-run -n 2 " + program));
        CHECK(outcome.status == 1);
        CHECK_CONTAINS(outcome.errors, "there is no GPU to use: ");
    }
}

TEST_CASE("nvcc compiles the public headers and halo.cu") {
    if (shell("touch empty.cu && nvcc -std=c++20 -c empty.cu").status != 0)
        SKIP_TEST("it needs an nvcc that has C++20");
    shell_ok("cd '" WEFT_SOURCE_DIR
             "' && nvcc -std=c++20 -Iinclude -include weft/coroutine.hpp -include weft/info.hpp "
             "-include weft/simulation.hpp -include weft/weft.h -c examples/halo.cu -o /dev/null");
}

TEST_CASE("-D takes only cuda, and only tests that can use it") {
    CHECK(shell("weft-bench latency -D cuda").status == 2);
    CHECK(shell("weft-bench tagged -D rocm").status == 2);
    CHECK(shell("weft-check -D rocm").status == 2);
}
