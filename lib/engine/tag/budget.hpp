#pragma once

#include <algorithm>
#include <cstddef>

namespace weft::detail {

/// The memory for tagged messages that wait, at their receiver or at their sender. A full budget slows the sender. That
/// would be a deadlock if the receiver waited for something behind those messages, so the budget then grows.
class TagBudget {
public:
    static constexpr std::size_t most_growth = 16;

    explicit TagBudget(std::size_t size) noexcept : size_(size), limit_(size * most_growth) {}

    [[nodiscard]] std::size_t size() const noexcept { return size_; }
    [[nodiscard]] bool is_at_limit() const noexcept { return size_ == limit_; }

    /// Returns what it has added.
    std::size_t grow() noexcept {
        const std::size_t more = std::min(size_, limit_ - size_);
        size_ += more;
        return more;
    }

private:
    std::size_t size_;
    std::size_t limit_;
};

}  // namespace weft::detail
