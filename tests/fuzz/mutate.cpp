// Runs a fuzzer as a short test, with any compiler: on its seeds, and on changes to them that are the same each time.

#include "fuzz/target.hpp"

#include <array>
#include <random>

int main(int /*argc*/, char** argv) try {
    constexpr int rounds = 3000;
    constexpr std::array<char, 4> extremes{0, 1, 0x7f, -1};
    const std::vector<std::string> seeds = fuzz::seeds();
    std::mt19937_64 random(seeds.size());
    for (int round = 0; round < rounds; ++round) {
        std::string input = seeds[static_cast<std::size_t>(round) % seeds.size()];
        for (std::uint64_t changes = random() % 4; changes != 0; --changes) {
            input[random() % input.size()] =
                random() % 2 == 0 ? extremes[random() % extremes.size()] : static_cast<char>(random());
        }
        if (random() % 8 == 0) input.resize(random() % input.size());
        fuzz::run(std::as_bytes(std::span(input)));
    }
    const std::string_view path = argv[0];
    std::printf("1..1\nok 1 - %s survives %d damaged inputs\n", argv[0] + path.rfind('/') + 1, rounds);
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
