#pragma once

#include <cstdint>

namespace weft::detail {

/// A bijective bit mixer, for hashing. It is not cryptographic.
constexpr std::uint64_t scramble(std::uint64_t word) noexcept {
    constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;
    word = (word ^ word >> 32U) * golden;
    word = (word ^ word >> 29U) * golden;
    return word ^ word >> 32U;
}

}  // namespace weft::detail
