#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace weft::detail {

/// A range of addresses or offsets.
struct Extent {
    static Extent of(std::span<const std::byte> bytes) noexcept {
        return {reinterpret_cast<std::uintptr_t>(bytes.data()), bytes.size()};
    }
    /// The least extent that has all of the buffers in it.
    template <class Buffers>
    static Extent around(const Buffers& buffers) noexcept {
        std::uintptr_t first = UINTPTR_MAX;
        std::uintptr_t last = 0;
        for (const auto& buffer : buffers) {
            if (buffer.empty()) continue;
            first = std::min(first, of(buffer).begin);
            last = std::max(last, of(buffer).end());
        }
        return first < last ? Extent{first, last - first} : Extent();
    }
    /// Whether each buffer lies behind the one before it, which is a quick way to know that they are disjoint.
    template <class Buffers>
    static bool are_ascending(const Buffers& buffers) noexcept {
        const auto is_out_of_order = [](const auto& left, const auto& right) {
            return of(left).end() > of(right).begin;
        };
        return std::ranges::adjacent_find(buffers, is_out_of_order) == buffers.end();
    }

    [[nodiscard]] std::uintptr_t end() const noexcept { return begin + size; }
    [[nodiscard]] bool overlaps(const Extent& other) const noexcept {
        return size != 0 && other.size != 0 && begin < other.end() && other.begin < end();
    }

    std::uintptr_t begin = 0;
    std::size_t size = 0;
};

/// The extents of a list of buffers, sorted so that overlaps can be found in less than quadratic time.
class Extents {
public:
    template <class Range, class ExtentOf>
    Extents(const Range& items, ExtentOf extent_of) {
        sorted_.reserve(items.size());
        for (const auto& item : items) {
            if (const Extent extent = extent_of(item); extent.size != 0) sorted_.push_back(extent);
        }
        if (!std::ranges::is_sorted(sorted_, {}, &Extent::begin)) std::ranges::sort(sorted_, {}, &Extent::begin);
    }

    [[nodiscard]] bool are_disjoint() const noexcept {
        const auto overlap = [](const Extent& left, const Extent& right) { return left.end() > right.begin; };
        return std::ranges::adjacent_find(sorted_, overlap) == sorted_.end();
    }

    /// The extents must be disjoint.
    [[nodiscard]] bool overlap(const Extent& other) const noexcept {
        const auto next = std::ranges::upper_bound(sorted_, other.begin, {}, &Extent::end);
        return other.size != 0 && next != sorted_.end() && next->begin < other.end();
    }

private:
    std::vector<Extent> sorted_;
};

}  // namespace weft::detail
