// A bug that real runs almost never show, and the seed that does.
//
// Rank 0 gives a value to the store, and then tells the reader to fetch it. Messages keep their order only between one
// pair of workers, so the reader's call can overtake the value. With --mended, rank 0 flushes first.
//
//     weft-run -n 3 overtake     one real run
//     overtake --search          simulated runs, until one fails

#include <weft/runtime.hpp>
#include <weft/simulation.hpp>

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace {

constexpr weft::Rank writer{0};
constexpr weft::Rank store{1};
constexpr weft::Rank reader{2};
constexpr weft::Message<int> set{1};
constexpr weft::Call<void, int> fetch{2};
constexpr weft::Tag ready{1};

void program(bool mended) {
    int value = 0;
    weft::Runtime runtime;
    if (runtime.size() != 3) throw std::invalid_argument("it needs 3 ranks");
    weft::Worker& worker = runtime.worker();
    worker.on(set, [&](weft::Peer /*source*/, int given) { value = given; });
    worker.on(fetch, [&](weft::Peer /*source*/) { return value; });
    worker.barrier();

    if (runtime.rank() == writer) {
        worker.send(store, set, 42);
        if (mended) worker.flush();
        worker.send(reader, ready, {});
    } else if (runtime.rank() == reader) {
        worker.receive({writer, ready}, {});
        if (worker.call(store, fetch) != 42) throw std::runtime_error("the value was not there yet");
    }
    runtime.close();
}

int search(bool mended) {
    constexpr std::uint64_t seeds = 1000;
    for (std::uint64_t seed = 0; seed < seeds; ++seed) {
        const weft::SimulationResult result = weft::simulate({.ranks = 3, .seed = seed}, [&] { program(mended); });
        if (result.finished()) continue;
        std::cout << result.report;
        return 1;
    }
    std::cout << seeds << " seeds found nothing\n";
    return 0;
}

}  // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string_view> flags(argv + 1, argv + argc);
    const auto has = [&](std::string_view flag) { return std::ranges::count(flags, flag) != 0; };
    if (std::ranges::any_of(flags, [](std::string_view flag) { return flag != "--search" && flag != "--mended"; })) {
        throw std::invalid_argument("usage: overtake [--search] [--mended]");
    }
    if (has("--search")) return search(has("--mended"));
    program(has("--mended"));
} catch (const std::exception& error) {
    std::cerr << "overtake: " << error.what() << '\n';
    return 2;
}
