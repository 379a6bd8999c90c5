#pragma once

#include <weft/completion.hpp>

#include <concepts>
#include <cstdint>
#include <ranges>
#include <type_traits>

namespace weft {

/// Integers wrap around, and a NaN wins in `min` and `max`. The bitwise ones take only integers.
enum class Reduce : std::uint8_t { sum, product, min, max, bit_and, bit_or, bit_xor };

template <class T>
concept Reducible =
    (std::integral<T> && !std::same_as<T, bool> && sizeof(T) <= 8) || std::same_as<T, float> || std::same_as<T, double>;

/// A vector, array or span of numbers.
template <class Range>
concept ReducibleRange = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
                         Reducible<std::ranges::range_value_t<Range>>;

struct CollectiveOptions {
    /// With a completion the call returns at once, and its buffers are weft's until it ends.
    Completion completion = {};
    /// The other members cannot finish without this one. So if the timeout expires, or the collective is cancelled,
    /// this and every later collective of the group fails on all members that have not finished it. On the job's group
    /// that includes `quiesce` and `close`.
    Timeout timeout = forever;
};

namespace detail {

struct Number {
    enum class Kind : std::uint8_t { unsigned_integer, signed_integer, real };

    template <Reducible T>
    static constexpr Number of() noexcept {
        constexpr Kind integer = std::is_signed_v<T> ? Kind::signed_integer : Kind::unsigned_integer;
        return {std::integral<T> ? integer : Kind::real, sizeof(T)};
    }

    Kind kind = Kind::unsigned_integer;
    std::uint8_t size = 1;
};

}  // namespace detail
}  // namespace weft
