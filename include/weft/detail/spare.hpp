#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace weft::detail {

/// The end of a struct that programs allocate, so that it can gain fields and keep its size. A program built earlier
/// leaves these words zero and copies them as bytes, so a new field is trivially copyable, and zero is its default.
template <std::size_t Words>
using Spare = std::array<std::uint64_t, Words>;

}  // namespace weft::detail
