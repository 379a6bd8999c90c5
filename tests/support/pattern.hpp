#pragma once

#include <weft/message.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

// Payloads that differ at every offset and for every key, so that a byte in the wrong place or message shows.
namespace test {

inline std::uint64_t pattern_word(std::uint64_t key, std::size_t offset) {
    const std::uint64_t mixed = (key * 0x9e3779b97f4a7c15U + offset + 1) * 0xbf58476d1ce4e5b9U;
    return mixed ^ mixed >> 31U;
}

inline void fill(std::span<std::byte> bytes, std::uint64_t key) {
    for (std::size_t at = 0; at < bytes.size(); at += 8) {
        const std::uint64_t word = pattern_word(key, at);
        std::memcpy(&bytes[at], &word, std::min<std::size_t>(8, bytes.size() - at));
    }
}

inline std::vector<std::byte> pattern(std::size_t size, std::uint64_t key) {
    std::vector<std::byte> bytes(size);
    fill(bytes, key);
    return bytes;
}

inline bool matches(weft::Bytes bytes, std::uint64_t key) {
    const std::size_t whole = bytes.size() / 8 * 8;
    for (std::size_t at = 0; at < whole; at += 8) {
        std::uint64_t word = 0;
        std::memcpy(&word, &bytes[at], 8);
        if (word != pattern_word(key, at)) return false;
    }
    const std::uint64_t last = pattern_word(key, whole);
    return whole == bytes.size() || std::memcmp(&bytes[whole], &last, bytes.size() - whole) == 0;
}

inline bool is_aligned(const void* address, std::size_t alignment = 8) {
    return reinterpret_cast<std::uintptr_t>(address) % alignment == 0;
}

}  // namespace test
