#pragma once

#include <cstddef>
#include <memory>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>

namespace weft {

using Bytes = std::span<const std::byte>;

/// The pieces of a gather send, as in `std::array{bytes_of(header), bytes_of(body)}`. They arrive as one payload.
using Parts = std::span<const Bytes>;

namespace detail {

/// A type whose bytes mean the same in another process.
template <class T>
concept Portable = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !std::ranges::enable_borrowed_range<T>;

template <class T>
auto elements_of(T& value) noexcept {
    if constexpr (std::ranges::contiguous_range<T>) {
        return std::span(std::ranges::data(value), std::ranges::size(value));
    } else {
        return std::span(std::addressof(value), 1);
    }
}

template <class T>
concept HasBytes = Portable<typename decltype(elements_of(std::declval<T&>()))::value_type>;

}  // namespace detail

/// The memory of a trivially copyable value, or of the elements of a vector, array, string or span of them.
template <detail::HasBytes T>
[[nodiscard]] Bytes bytes_of(const T& value) noexcept {
    return std::as_bytes(detail::elements_of(value));
}

/// The writable memory of such a value, for weft to fill or register. The value must outlive the operation.
template <detail::HasBytes T>
    requires std::is_lvalue_reference_v<T> || std::ranges::borrowed_range<T>
[[nodiscard]] std::span<std::byte> memory_of(T&& value) noexcept {
    return std::as_writable_bytes(detail::elements_of(value));
}

}  // namespace weft
