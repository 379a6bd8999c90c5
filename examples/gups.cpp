// Random updates to a table that is spread over the ranks, after HPC Challenge RandomAccess. Each update is one
// message: the packing is weft's job.
//
//     weft-run -n 3 gups --log2-size 22

#include <weft/runtime.hpp>

#include <charconv>
#include <chrono>
#include <cinttypes>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <optional>
#include <string_view>
#include <vector>

namespace {

constexpr weft::Message<std::uint64_t> update{1};
constexpr unsigned largest_log2_size = 40;

// The stream is the powers of x, among polynomials over GF(2) modulo x^64 + x^2 + x + 1.
std::uint64_t step(std::uint64_t value) {
    return value << 1U ^ (value >> 63U != 0 ? 7 : 0);
}

std::uint64_t multiply(std::uint64_t left, std::uint64_t right) {
    std::uint64_t product = 0;
    for (; right != 0; right >>= 1U, left = step(left)) product ^= (right & 1U) != 0 ? left : 0;
    return product;
}

std::uint64_t stream_after(std::uint64_t steps) {
    std::uint64_t value = 1;
    for (std::uint64_t power = 2; steps != 0; steps >>= 1U, power = multiply(power, power)) {
        if ((steps & 1U) != 0) value = multiply(value, power);
    }
    return value;
}

void run(unsigned log2_size) {
    weft::Runtime runtime;
    weft::Worker& worker = runtime.worker();
    const std::uint64_t rank = runtime.rank().value();
    const std::uint64_t ranks = runtime.size();

    // Word i belongs to rank i * ranks / words, which needs no division.
    const std::uint64_t words = std::uint64_t{1} << log2_size;
    const auto first_word_of = [&](std::uint64_t owner) { return (owner * words + ranks - 1) / ranks; };
    const std::uint64_t first = first_word_of(rank);
    std::vector<std::uint64_t> table(first_word_of(rank + 1) - first);
    std::iota(table.begin(), table.end(), first);

    worker.on(update, [part = table.data(), first, mask = words - 1](weft::Peer /*source*/, std::uint64_t value) {
        part[(value & mask) - first] ^= value;
    });

    worker.barrier();
    const auto start = std::chrono::steady_clock::now();
    std::uint64_t value = stream_after(4 * first);
    for (std::uint64_t left = 4 * table.size(); left != 0; --left) {
        value = step(value);
        worker.send(weft::Rank((value & (words - 1)) * ranks >> log2_size), update, value);
    }
    worker.quiesce();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

    std::uint64_t checksum = 0;
    for (std::size_t index = 0; index < table.size(); ++index) checksum += (2 * (first + index) + 1) * table[index];
    checksum = worker.sum(checksum);
    if (rank == 0) {
        std::printf("checksum=%016" PRIx64 " updates=%" PRIu64 " ranks=%" PRIu64
                    " provider=%s seconds=%.3f gups=%.4f\n",
                    checksum, 4 * words, ranks, runtime.worker().provider_to(weft::Rank(runtime.size() - 1)).c_str(),
                    elapsed.count(), 4e-9 * static_cast<double>(words) / elapsed.count());
    }
    runtime.close();
}

std::optional<unsigned> parse(const std::vector<std::string_view>& arguments) {
    constexpr std::string_view flag = "--log2-size";
    if (arguments.empty()) return 20;
    std::string_view text;
    if (arguments.size() == 2 && arguments[0] == flag) text = arguments[1];
    if (arguments.size() == 1 && arguments[0].starts_with("--log2-size=")) text = arguments[0].substr(flag.size() + 1);
    unsigned log2_size = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), log2_size);
    if (error != std::errc() || end != text.data() + text.size() || log2_size > largest_log2_size) return std::nullopt;
    return log2_size;
}

}  // namespace

int main(int argc, char** argv) try {
    const std::optional<unsigned> log2_size = parse({argv + 1, argv + argc});
    if (!log2_size) {
        std::fprintf(stderr, "usage: gups [--log2-size K], for a table of 2^K words, with K from 0 to %u\n",
                     largest_log2_size);
        return 2;
    }
    run(*log2_size);
} catch (const std::bad_alloc&) {
    std::fprintf(stderr, "gups: there is not enough memory for the table\n");
    return 1;
} catch (const std::exception& error) {
    std::fprintf(stderr, "gups: %s\n", error.what());
    return 1;
}
