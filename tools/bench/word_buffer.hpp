#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

// A program's use of its buffers. It is compiled once, so that every library runs beside the same instructions.
namespace tool::bench {

using WordBuffer = std::vector<std::uint64_t>;
using Words = std::span<std::uint64_t>;

constexpr std::size_t words_in(std::size_t bytes) noexcept {
    return bytes / sizeof(std::uint64_t);
}

void write_words(Words words, std::uint64_t value) noexcept;
/// Throws unless every word has that value.
void read_words(std::span<const std::uint64_t> words, std::uint64_t expected);

}  // namespace tool::bench
