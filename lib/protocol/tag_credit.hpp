#pragma once

#include <algorithm>
#include <cstdint>

// The two ends of a pair's credit in the receiver's budget for tagged messages. It comes back when a message has been
// matched, not when it has arrived. All counts are totals of bytes that only rise.
namespace weft::detail {

class TagSendCredit {
public:
    explicit TagSendCredit(std::uint64_t window) noexcept : window_(window), limit_(window) {}

    /// The most that one message may cost. A window with nothing held always comes to have room for it, so the other
    /// senders cannot keep a message from its receive.
    [[nodiscard]] std::uint64_t largest() const noexcept { return window_ / 2; }

    /// Whether a message may take its turn after those that are promised.
    [[nodiscard]] bool covers_next(std::uint64_t cost) const noexcept { return promised_ + cost <= limit_; }

    /// Counts a message that has been accepted, and returns the limit that it needs.
    std::uint64_t promise(std::uint64_t cost) noexcept { return promised_ += cost; }
    [[nodiscard]] bool covers(std::uint64_t total) const noexcept { return total <= limit_; }

    /// The limit to ask for so that the next message is covered, or 0 if that has been done.
    std::uint64_t ask_for(std::uint64_t cost) noexcept {
        if (promised_ + cost <= std::max(asked_, limit_)) return 0;
        return asked_ = promised_ + cost;
    }

    void raise(std::uint64_t limit) noexcept { limit_ = std::max(limit_, limit); }

private:
    std::uint64_t window_;
    std::uint64_t promised_ = 0;
    std::uint64_t limit_;
    std::uint64_t asked_ = 0;
};

class TagReceiveCredit {
public:
    explicit TagReceiveCredit(std::uint64_t window) noexcept : window_(window), told_(window) {}

    /// False if the peer had no credit for it.
    bool admit(std::uint64_t cost) noexcept {
        if (cost > limit() - arrived_) return false;
        arrived_ += cost;
        return true;
    }

    void consume(std::uint64_t cost) noexcept { consumed_ += cost; }

    void want(std::uint64_t limit) noexcept { wanted_ = std::max(wanted_, limit); }
    [[nodiscard]] std::uint64_t shortfall() const noexcept { return wanted_ - std::min(wanted_, limit()); }

    /// Lends what the peer lacks and a quarter of a window more, so that it need not ask for every message.
    void borrow(std::uint64_t available) noexcept {
        lent_limit_ = limit() + std::min(available, std::min(available, shortfall()) + window_ / 4);
    }
    [[nodiscard]] std::uint64_t loan() const noexcept { return limit() - consumed_ - window_; }

    /// Takes back, from a failed peer, the part of its loan that no message has used.
    void write_off() noexcept {
        lent_limit_ = std::min(lent_limit_, arrived_);
        wanted_ = 0;
    }

    [[nodiscard]] bool grant_due() const noexcept {
        return limit() > told_ && (limit() - told_ > window_ / 4 || told_ < wanted_);
    }
    std::uint64_t grant() noexcept { return told_ = limit(); }

private:
    [[nodiscard]] std::uint64_t limit() const noexcept { return std::max(consumed_ + window_, lent_limit_); }

    std::uint64_t window_;
    std::uint64_t arrived_ = 0;
    std::uint64_t consumed_ = 0;
    std::uint64_t wanted_ = 0;
    std::uint64_t lent_limit_ = 0;
    std::uint64_t told_;
};

}  // namespace weft::detail
