// Small jobs whose traces and summaries are known. The argument names one.

#include <weft/runtime.hpp>

#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <iostream>
#include <stdexcept>
#include <string>
#include <thread>

namespace {

constexpr weft::Message<std::uint64_t> number{7};
constexpr weft::Call<std::uint64_t, std::uint64_t> doubled{8};

weft::Rank next_of(const weft::Runtime& runtime) {
    return weft::Rank((runtime.rank().value() + 1) % runtime.size());
}

/// Each worker sends the next rank's 100 numbers, and each rank makes a call.
void ring(const weft::Options& options) {
    weft::Runtime runtime(options);
    for (std::uint16_t index = 0; index < options.workers; ++index) {
        weft::Worker& worker = runtime.worker(index);
        worker.on(number, [](weft::Peer /*source*/, std::uint64_t /*value*/) {});
        worker.on(doubled, [](weft::Peer /*source*/, std::uint64_t value) { return 2 * value; });
        if (index != 0) worker.start({.run_handlers = true});
        for (std::uint64_t value = 0; value < 100; ++value) worker.send({next_of(runtime), index}, number, value);
    }
    if (runtime.worker().call(next_of(runtime), doubled, 21) != 42) throw std::runtime_error("a wrong reply");
    if (options.workers == 1) runtime.worker().barrier();
    runtime.close();
}

/// Rank 0 floods rank 1, whose handler is slow.
void flood() {
    weft::Runtime runtime({.settings = {.memory = 64 << 10}});
    weft::Worker& worker = runtime.worker();
    worker.on(number, [](weft::Peer /*source*/, std::uint64_t value) {
        if (value % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    });
    for (std::uint64_t value = 0; runtime.rank() == weft::Rank(0) && value < 20'000; ++value) {
        worker.send(weft::Rank(1), number, value);
    }
    runtime.close();
}

/// Rank 1 dies, and an exception destroys rank 0's runtime.
void lose_a_rank() {
    weft::Runtime runtime;
    runtime.worker().barrier();
    if (runtime.rank() == weft::Rank(1)) _exit(3);
    runtime.worker().barrier();
}

}  // namespace

int main(int argc, char** argv) try {
    const std::string name = argc > 1 ? argv[1] : "";
    if (name == "flood") {
        flood();
    } else if (name == "loss") {
        lose_a_rank();
    } else {
        ring({.workers = static_cast<std::uint16_t>(name == "workers" ? 2 : 1)});
        if (name == "twice") ring({});
    }
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
