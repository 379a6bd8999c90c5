// torture-rank SEED STEPS sound|faulty    one real rank of the workload, which says what it does in lines of JSON

#include "torture/workload.hpp"

#include <unistd.h>

#include <cstdio>

int main(int argc, char** argv) try {
    if (argc != 4) throw std::invalid_argument("usage: torture-rank SEED STEPS sound|faulty");
    torture::Workload workload({.seed = std::stoull(argv[1]),
                                .steps = std::stoul(argv[2]),
                                .largest_payload = 400'000,
                                .longest_timeout = std::chrono::milliseconds(20),
                                .peers_may_fail = std::string_view(argv[3]) == "faulty"});
    std::uint32_t rank = 0;
    {
        weft::Runtime runtime;
        rank = runtime.rank().value();
        const auto started = [&] {
            const std::string path = runtime.worker().provider_to(weft::Rank((rank + 1) % runtime.size()));
            std::printf(R"({"rank": %u, "process": %d, "path": "%s"})"
                        "\n",
                        rank, getpid(), path.c_str());
            std::fflush(stdout);
        };
        workload.run(runtime, {.started = started});
    }
    workload.check_afterwards();
    for (const auto& loss : workload.losses()) {
        std::printf(R"({"rank": %u, "lost": %u, "at": %.3f})"
                    "\n",
                    rank, loss.rank, std::chrono::duration<double>(loss.noticed).count());
    }
    std::printf(R"({"rank": %u, "finished": true})"
                "\n",
                rank);
} catch (const std::exception& error) {
    std::fprintf(stderr, "torture-rank: %s\n", error.what());
    return 1;
}
