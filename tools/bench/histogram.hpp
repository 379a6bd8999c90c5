#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>

namespace tool::bench {

/// Times, to within half a percent, in memory that does not grow with their number.
class Histogram {
public:
    void add(std::chrono::nanoseconds time) noexcept {
        const auto value = static_cast<std::uint64_t>(time.count());
        const auto shift = static_cast<unsigned>(std::bit_width(value >> precision));
        ++counts_[(std::size_t{shift} << precision) + (value >> shift)];
        ++total_;
    }

    /// In nanoseconds: the least time that `fraction` of them do not exceed.
    [[nodiscard]] double quantile(double fraction) const noexcept {
        const auto rank = static_cast<std::uint64_t>(std::ceil(fraction * static_cast<double>(total_)));
        std::size_t bucket = 0;
        for (std::uint64_t seen = counts_[0]; seen < std::min(rank, total_); seen += counts_[bucket]) ++bucket;
        const auto shift = static_cast<int>(bucket >> precision);
        return std::ldexp(static_cast<double>(bucket % (1U << precision)) + (shift == 0 ? 0 : 0.5), shift);
    }

private:
    static constexpr unsigned precision = 8;  // bits kept of each time
    std::array<std::uint64_t, (65 - precision) << precision> counts_{};
    std::uint64_t total_ = 0;
};

}  // namespace tool::bench
