#pragma once

#include "common/test_data.hpp"

#include <weft/peer.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <vector>

namespace tool::check {

inline constexpr std::size_t largest_payload = (std::size_t{4} << 20U) + 3;

/// All the data of a check: what this rank sends, and what it expects of others. It differs by rank and by number.
class Payloads {
public:
    /// `pattern` is of the largest payload.
    Payloads(const TestData& pattern, weft::Rank self) : data_(pattern), self_(self) {}

    [[nodiscard]] weft::Bytes of(weft::Peer source, std::uint64_t number, std::size_t size) const {
        return data_.payload(source.rank().value(), number).first(size);
    }

    /// Valid as long as this lives.
    [[nodiscard]] weft::Bytes mine(std::uint64_t number, std::size_t size) {
        const weft::Bytes right = of(self_, number, size);
        if (!corrupting_ || size == 0) return right;
        std::vector<std::byte>& wrong = corrupted_.emplace_back(right.begin(), right.end());
        wrong.back() ^= std::byte{1};
        return wrong;
    }

    template <class Value>
    [[nodiscard]] Value value_of(weft::Peer source, std::uint64_t number) const {
        return read<Value>(of(source, number, sizeof(Value)));
    }

    template <class Value>
    [[nodiscard]] Value my_value(std::uint64_t number) {
        return read<Value>(mine(number, sizeof(Value)));
    }

    /// Flips one bit of all that this rank sends from now on. With it the tests show that every check can fail.
    void corrupt() noexcept { corrupting_ = true; }

private:
    template <class Value>
    static Value read(weft::Bytes bytes) noexcept {
        Value value{};
        std::memcpy(&value, bytes.data(), sizeof(value));
        return value;
    }

    const TestData& data_;
    weft::Rank self_;
    bool corrupting_ = false;
    std::deque<std::vector<std::byte>> corrupted_;
};

}  // namespace tool::check
