#pragma once

#include <cstdint>
#include <numeric>

namespace weft::detail {

/// The largest length such that cutting `size` items into blocks of it leaves no block with two values of `key_of`.
template <class KeyOf>
std::uint32_t uniform_block_length(std::uint32_t size, KeyOf key_of) {
    std::uint32_t length = 0;
    for (std::uint32_t index = 1; index < size; ++index) {
        if (key_of(index) != key_of(index - 1)) length = std::gcd(length, index);
    }
    return length != 0 ? length : size;
}

}  // namespace weft::detail
