#pragma once

#include "protocol/limits.hpp"
#include "wire/frame.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

// The two ends of the credit between a pair of workers. All counts are totals that only rise, so receipts may be
// merged, repeated or reordered.
namespace weft::detail {

class SendCredit {
public:
    explicit SendCredit(const Terms& theirs) noexcept
        : limit_(theirs.window),
          fresh_limit_(theirs.window),
          frame_window_(theirs.frame_window),
          may_ask_(theirs.reserve != 0) {}

    /// The blocks that the next frame may have.
    [[nodiscard]] std::uint64_t available() const noexcept {
        return frames_ - received_ < frame_window_ ? limit_ - spent_ : 0;
    }

    /// Whether the peer, whose handlers cannot get rid of their own sends, has told us to start no new work.
    [[nodiscard]] bool throttled() const noexcept { return fresh_limit_ < limit_ && spent_ >= fresh_limit_; }

    /// The limit to ask for so that a frame of `blocks` can leave, or 0 if asking is not needed or was done.
    std::uint64_t ask_for(std::uint32_t blocks) noexcept {
        if (!may_ask_ || spent_ + blocks <= std::max(limit_, asked_)) return 0;
        asked_ = spent_ + blocks;
        return asked_;
    }

    /// While this holds the frame that was asked for must not grow, or the loan would be too small to use.
    [[nodiscard]] bool asked() const noexcept { return asked_ > spent_; }

    void spend(std::uint32_t blocks) noexcept {
        spent_ += blocks;
        ++frames_;
    }

    void absorb(const wire::Receipt& receipt) noexcept {
        wire::advance(received_, receipt.received);
        received_ = std::min(received_, frames_);
        wire::advance(limit_, receipt.limit);
        wire::advance(fresh_limit_, receipt.fresh_limit);
    }

    /// No receipt will come. True if every frame had one.
    bool write_off() noexcept { return std::exchange(received_, frames_) == frames_; }

    [[nodiscard]] std::uint64_t frames_sent() const noexcept { return frames_; }
    [[nodiscard]] std::uint64_t frames_received() const noexcept { return received_; }

private:
    std::uint64_t frames_ = 0;
    std::uint64_t received_ = 0;
    std::uint64_t spent_ = 0;
    std::uint64_t limit_;
    std::uint64_t fresh_limit_;
    std::uint64_t asked_ = 0;
    std::uint32_t frame_window_;
    bool may_ask_;
};

class ReceiveCredit {
public:
    explicit ReceiveCredit(const Terms& ours) noexcept
        : window_(ours.window),
          frame_window_(static_cast<std::uint16_t>(ours.frame_window)),
          may_ask_(ours.reserve != 0),
          fresh_limit_(ours.window),
          told_limit_(ours.window),
          told_fresh_limit_(ours.window) {}

    /// The number of the frame that is next in order.
    [[nodiscard]] std::uint64_t received() const noexcept { return received_; }

    /// Takes the blocks of a frame that has arrived. False if the peer had no credit for it.
    bool admit(std::uint64_t sequence, std::uint32_t blocks) noexcept {
        if (sequence - received_ >= frame_window_ || arrived_ + blocks > limit()) return false;
        arrived_ += blocks;
        return true;
    }

    void count_in_order() noexcept { ++received_; }

    /// Frees the blocks of a frame that has been handled, and returns how many of them repay a loan.
    std::uint64_t consume(std::uint32_t blocks) noexcept {
        const std::uint64_t before = loan();
        consumed_ += blocks;
        return before - loan();
    }

    /// False if the peer may not ask, or no single frame could need that much.
    bool want(std::uint64_t new_limit, std::uint32_t frame_blocks) noexcept {
        if (!may_ask_ || new_limit > limit() + frame_blocks) return false;
        wanted_ = std::max(wanted_, new_limit);
        return true;
    }

    /// The blocks to borrow for what the peer wants.
    [[nodiscard]] std::uint64_t shortfall() const noexcept { return wanted_ - std::min(wanted_, limit()); }
    void borrow() noexcept { lent_limit_ = std::max(lent_limit_, wanted_); }
    [[nodiscard]] std::uint64_t loan() const noexcept { return limit() - consumed_ - window_; }

    /// Takes back, from a failed peer, the part of its loan that no frame has used.
    std::uint64_t write_off() noexcept {
        const std::uint64_t before = loan();
        lent_limit_ = std::min(lent_limit_, arrived_);
        return before - loan();
    }

    void confirm_at(std::uint64_t frames) noexcept { confirm_at_ = std::max(confirm_at_, frames); }

    /// Credit given while this worker is `congested` serves only the peer's handlers and its backlog. Those always get
    /// theirs, so backlogs always drain, and holding the rest back cannot deadlock.
    wire::Receipt receipt(bool congested) noexcept {
        fresh_limit_ = congested ? std::max(fresh_limit_, consumed_) : limit();
        return {static_cast<std::uint32_t>(received_), static_cast<std::uint32_t>(limit()),
                static_cast<std::uint32_t>(fresh_limit_)};
    }

    /// The last `receipt()` has left.
    void told() noexcept {
        told_received_ = received_;
        told_limit_ = limit();
        told_fresh_limit_ = fresh_limit_;
    }

    [[nodiscard]] bool withholding() const noexcept { return told_fresh_limit_ < told_limit_; }

    /// Whether a receipt is worth a frame of its own.
    [[nodiscard]] bool receipt_due() const noexcept {
        return limit() - told_limit_ > window_ / 4 || received_ - told_received_ >= frame_window_ / 2U ||
               (told_limit_ < wanted_ && wanted_ <= limit()) ||
               (told_received_ < confirm_at_ && confirm_at_ <= received_);
    }

private:
    [[nodiscard]] std::uint64_t limit() const noexcept { return std::max(consumed_ + window_, lent_limit_); }

    std::uint32_t window_;
    std::uint16_t frame_window_;
    bool may_ask_;
    std::uint64_t received_ = 0;
    std::uint64_t arrived_ = 0;
    std::uint64_t consumed_ = 0;
    std::uint64_t wanted_ = 0;
    std::uint64_t lent_limit_ = 0;
    std::uint64_t confirm_at_ = 0;
    std::uint64_t fresh_limit_;
    std::uint64_t told_received_ = 0;
    std::uint64_t told_limit_;
    std::uint64_t told_fresh_limit_;
};

}  // namespace weft::detail
