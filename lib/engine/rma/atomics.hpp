#pragma once

#include <weft/one_sided.hpp>

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace weft::detail {

constexpr std::size_t size_of(Word word) noexcept {
    return word == Word::u32 || word == Word::i32 ? 4 : 8;
}

constexpr bool is_defined(AtomicOp op, Word word) noexcept {
    return word == Word::f64 ? op == AtomicOp::add : word < Word::f64 && op <= AtomicOp::compare_swap;
}

template <std::integral T>
std::uint64_t apply_as(std::byte* at, const AtomicWord& change) noexcept {
    const std::atomic_ref<T> value(*reinterpret_cast<T*>(at));
    const auto operand = static_cast<T>(change.operand);
    auto previous = static_cast<T>(change.expected);
    switch (change.op) {
        case AtomicOp::add: previous = value.fetch_add(operand); break;
        case AtomicOp::bit_and: previous = value.fetch_and(operand); break;
        case AtomicOp::bit_or: previous = value.fetch_or(operand); break;
        case AtomicOp::bit_xor: previous = value.fetch_xor(operand); break;
        case AtomicOp::swap: previous = value.exchange(operand); break;
        case AtomicOp::compare_swap: value.compare_exchange_strong(previous, operand); break;
        case AtomicOp::min:
        case AtomicOp::max:
            previous = value.load();
            while ((change.op == AtomicOp::min ? operand < previous : operand > previous) &&
                   !value.compare_exchange_weak(previous, operand)) {
            }
    }
    return static_cast<std::make_unsigned_t<T>>(previous);
}

/// Applies an atomic that `is_defined` to an aligned value, and returns the bits that the value had before.
inline std::uint64_t apply_atomic(std::byte* at, const AtomicWord& change) noexcept {
    switch (change.word) {
        case Word::u32: return apply_as<std::uint32_t>(at, change);
        case Word::i32: return apply_as<std::int32_t>(at, change);
        case Word::u64: return apply_as<std::uint64_t>(at, change);
        case Word::i64: return apply_as<std::int64_t>(at, change);
        case Word::f64: break;
    }
    const std::atomic_ref<double> value(*reinterpret_cast<double*>(at));
    return std::bit_cast<std::uint64_t>(value.fetch_add(std::bit_cast<double>(change.operand)));
}

}  // namespace weft::detail
