#include "bench/word_buffer.hpp"

#include <algorithm>
#include <stdexcept>

namespace tool::bench {

void write_words(Words words, std::uint64_t value) noexcept {
    std::ranges::fill(words, value);
}

void read_words(std::span<const std::uint64_t> words, std::uint64_t expected) {
    std::uint64_t differences = 0;
    for (const std::uint64_t word : words) differences |= word ^ expected;
    if (differences != 0) throw std::runtime_error("a buffer does not hold what was sent");
}

}  // namespace tool::bench
