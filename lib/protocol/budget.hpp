#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace weft::detail {

/// Who sends.
enum class Origin : std::uint8_t {
    outside,  // the program, which can wait
    handler,  // a handler or callback, which cannot
    own,      // weft, for an operation that was given room when it was accepted
};

/// Whether a peer may take one more of something that all share. Its share shrinks with what is free, so that peers
/// that have stopped cannot take it all. Its first is its own.
constexpr bool has_share(std::size_t held, std::size_t in_use, std::size_t most) noexcept {
    return held == 0 || 4 * held + in_use < most;
}

/// The cap on what accepted sends may keep here: frames that cannot leave yet, copies of large payloads, and the
/// state of operations that have not ended.
class BacklogBudget {
public:
    explicit BacklogBudget(std::size_t cap) noexcept : cap_(cap) {}

    /// Sends from outside add only while three quarters are free, and never bring on `congested()` by themselves.
    [[nodiscard]] bool admits(Origin origin, std::size_t bytes) const noexcept {
        if (origin == Origin::own) return true;
        return origin == Origin::handler ? used_ + bytes <= cap_ : used_ < cap_ / 4 && used_ + bytes <= cap_ / 2;
    }

    /// What the operations to one peer may take. A peer that has stopped must not use up what all sends from outside
    /// share.
    [[nodiscard]] std::size_t share_of_peer(Origin origin) const noexcept {
        return origin == Origin::handler ? cap_ : cap_ / 8;
    }

    /// While this holds, sends from outside handlers wait, both this worker's and its peers' to it.
    [[nodiscard]] bool congested() const noexcept { return used_ > cap_ / 2; }

    void take(std::size_t bytes) noexcept { used_ += bytes; }
    void give_back(std::size_t bytes) noexcept { used_ -= bytes; }

    /// What is left by all but the holder of `held`.
    [[nodiscard]] std::size_t free_beside(std::size_t held) const noexcept {
        return cap_ - std::min(cap_, used_ - held);
    }

    [[nodiscard]] std::size_t used() const noexcept { return used_; }

private:
    std::size_t cap_;
    std::size_t used_ = 0;
};

}  // namespace weft::detail
