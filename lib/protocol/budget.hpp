#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::detail {

/// Who sends: the program, which can wait, or a handler or callback, which cannot.
enum class Origin : std::uint8_t { outside, handler };

/// The cap on what accepted sends may keep here: frames that cannot leave yet, copies of large payloads, and the
/// state of operations that have not ended.
class BacklogBudget {
public:
    explicit BacklogBudget(std::size_t cap) noexcept : cap_(cap) {}

    /// Sends from outside add only to the first quarter, so that they alone never bring on `congested()`.
    [[nodiscard]] bool admits(Origin origin, std::size_t bytes) const noexcept {
        return used_ + bytes <= cap_ && (origin == Origin::handler || used_ < cap_ / 4);
    }

    /// While this holds, sends from outside handlers wait, both this worker's and its peers' to it.
    [[nodiscard]] bool congested() const noexcept { return used_ > cap_ / 2; }

    void take(std::size_t bytes) noexcept { used_ += bytes; }
    void give_back(std::size_t bytes) noexcept { used_ -= bytes; }

    [[nodiscard]] std::size_t used() const noexcept { return used_; }
    [[nodiscard]] std::size_t cap() const noexcept { return cap_; }

private:
    std::size_t cap_;
    std::size_t used_ = 0;
};

}  // namespace weft::detail
