#pragma once

#include <weft/one_sided.hpp>

#include <algorithm>
#include <concepts>
#include <type_traits>

namespace test {

/// What an atomic leaves in a word that held `value`.
template <std::integral T>
T after_atomic(T value, const weft::Atomic<T>& change) {
    using Unsigned = std::make_unsigned_t<T>;
    switch (change.op) {
        case weft::AtomicOp::add:
            return static_cast<T>(static_cast<Unsigned>(value) + static_cast<Unsigned>(change.operand));
        case weft::AtomicOp::bit_and: return value & change.operand;
        case weft::AtomicOp::bit_or: return value | change.operand;
        case weft::AtomicOp::bit_xor: return value ^ change.operand;
        case weft::AtomicOp::min: return std::min(value, change.operand);
        case weft::AtomicOp::max: return std::max(value, change.operand);
        case weft::AtomicOp::swap: return change.operand;
        case weft::AtomicOp::compare_swap: return value == change.expected ? change.operand : value;
    }
    return value;
}

}  // namespace test
