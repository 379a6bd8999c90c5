#pragma once

#include <weft/message.hpp>

#include <bit>
#include <cstddef>
#include <cstring>
#include <optional>
#include <span>
#include <type_traits>

namespace weft::wire {

static_assert(std::endian::native == std::endian::little, "the wire format is little-endian, and is read as it lies");

/// A struct with no padding, whose bytes are its wire form.
template <class T>
concept Plain = std::has_unique_object_representations_v<T>;

template <Plain T>
Bytes bytes_of(const T& value) noexcept {
    return std::as_bytes(std::span<const T, 1>(&value, 1));
}

template <Plain T>
void store(std::byte* at, const T& value) noexcept {
    std::memcpy(at, &value, sizeof(T));
}

template <Plain T>
T load(const std::byte* at) noexcept {
    T value{};
    std::memcpy(static_cast<void*>(&value), at, sizeof(T));
    return value;
}

/// Takes a `T` off the front of `bytes`, if there are enough.
template <Plain T>
std::optional<T> take(Bytes& bytes) noexcept {
    if (bytes.size() < sizeof(T)) return std::nullopt;
    const T value = load<T>(bytes.data());
    bytes = bytes.subspan(sizeof(T));
    return value;
}

/// Empty unless `bytes` are exactly one `T`.
template <Plain T>
std::optional<T> take_all(Bytes bytes) noexcept {
    return bytes.size() == sizeof(T) ? take<T>(bytes) : std::nullopt;
}

}  // namespace weft::wire
