#include "probe/percentiles.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <vector>

namespace tool::probe {
namespace {

/// Finds the value of one rank, a digit in each pass from the highest down.
class Selection {
public:
    /// `rank` counts from 1, and no value exceeds `largest`.
    Selection(std::uint64_t rank, std::uint64_t largest)
        : rank_(rank), unknown_bits_(static_cast<unsigned>(std::bit_width(largest))) {}

    [[nodiscard]] bool done() const noexcept { return unknown_bits_ == 0; }
    [[nodiscard]] std::uint64_t value() const noexcept { return known_; }

    void count(std::uint64_t value) noexcept {
        const std::uint64_t leading = value >> (unknown_bits_ - digit_bits());
        if (leading >> digit_bits() == known_) ++counts_[leading - (known_ << digit_bits())];
    }

    void end_pass() noexcept {
        std::uint64_t digit = 0;
        while (rank_ > counts_[digit]) rank_ -= counts_[digit++];
        known_ = known_ << digit_bits() | digit;
        unknown_bits_ -= digit_bits();
        std::fill(counts_.begin(), counts_.end(), 0);
    }

private:
    static constexpr unsigned most_digit_bits = 14;

    [[nodiscard]] unsigned digit_bits() const noexcept { return std::min(unknown_bits_, most_digit_bits); }

    std::uint64_t rank_;  // among the values that begin with `known_`
    unsigned unknown_bits_;
    std::uint64_t known_ = 0;
    std::vector<std::uint64_t> counts_ = std::vector<std::uint64_t>(std::size_t{1} << most_digit_bits);
};

}  // namespace

Percentiles percentiles_of(const Series& series) {
    std::uint64_t count = 0;
    Nanoseconds min = std::numeric_limits<Nanoseconds>::max();
    Nanoseconds max = std::numeric_limits<Nanoseconds>::min();
    series([&](Nanoseconds time) {
        ++count;
        min = std::min(min, time);
        max = std::max(max, time);
    });

    const auto base = static_cast<std::uint64_t>(min);
    const auto select = [&](std::uint64_t thousandths) {
        return Selection((count * thousandths + 999) / 1000, static_cast<std::uint64_t>(max) - base);
    };
    std::array selections{select(500), select(990), select(999)};
    while (!selections.front().done()) {
        series([&](Nanoseconds time) {
            for (Selection& selection : selections) selection.count(static_cast<std::uint64_t>(time) - base);
        });
        for (Selection& selection : selections) selection.end_pass();
    }
    const auto time = [&](std::size_t index) { return static_cast<Nanoseconds>(base + selections.at(index).value()); };
    return {min, time(0), time(1), time(2), max};
}

}  // namespace tool::probe
