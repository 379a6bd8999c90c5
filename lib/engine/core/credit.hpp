#pragma once

#include "base/linked_list.hpp"

#include <algorithm>
#include <cstdint>

// Credit-based flow control, for a receiver's memory in any unit: blocks for frames, and bytes for unexpected tagged
// messages. Each sender has a window of its own, and may request more from a pool that all senders share.
//
// Every count is a total that only rises, so requests and grants may be merged, repeated or reordered.
namespace weft::detail {

struct PeerState;

class SendCredit {
public:
    explicit SendCredit(std::uint64_t window) noexcept : limit_(window) {}

    [[nodiscard]] std::uint64_t available() const noexcept { return limit_ - spent_; }
    [[nodiscard]] std::uint64_t limit() const noexcept { return limit_; }
    [[nodiscard]] std::uint64_t spent() const noexcept { return spent_; }
    [[nodiscard]] bool has_request() const noexcept { return requested_ > spent_; }

    void spend(std::uint64_t amount) noexcept { spent_ += amount; }
    void on_grant(std::uint64_t limit) noexcept { limit_ = std::max(limit_, limit); }

    /// The limit to request so that `amount` can be spent next, or 0 if it is covered or has been requested.
    std::uint64_t request(std::uint64_t amount) noexcept {
        if (spent_ + amount <= std::max(limit_, requested_)) return 0;
        return requested_ = spent_ + amount;
    }

private:
    std::uint64_t limit_;
    std::uint64_t spent_ = 0;
    std::uint64_t requested_ = 0;
};

class ReceiveCredit : public ListNode<ReceiveCredit> {
public:
    ReceiveCredit(PeerState& sender, std::uint64_t window) noexcept
        : sender_(sender), window_(window), granted_(window) {}

    [[nodiscard]] PeerState& sender() const noexcept { return sender_; }
    [[nodiscard]] std::uint64_t window() const noexcept { return window_; }
    [[nodiscard]] std::uint64_t released() const noexcept { return released_; }
    /// What the sender may have spent in all.
    [[nodiscard]] std::uint64_t limit() const noexcept { return std::max(released_ + window_, shared_limit_); }
    /// The limit that the sender was last told.
    [[nodiscard]] std::uint64_t granted() const noexcept { return granted_; }
    /// What the sender has requested, and the pool has not covered yet.
    [[nodiscard]] std::uint64_t shortfall() const noexcept { return requested_ - std::min(requested_, limit()); }

    /// Counts what has arrived. False if the sender had no credit for it.
    bool admit(std::uint64_t amount) noexcept {
        if (amount > limit() - arrived_) return false;
        arrived_ += amount;
        return true;
    }

    /// Whether a grant is worth sending by itself: it covers a request, or returns a quarter of the window.
    [[nodiscard]] bool grant_is_due() const noexcept {
        return limit() > granted_ + window_ / 4 || (granted_ < requested_ && requested_ <= limit());
    }
    std::uint64_t grant() noexcept { return granted_ = limit(); }

private:
    friend class CreditPool;

    [[nodiscard]] std::uint64_t from_pool() const noexcept { return limit() - released_ - window_; }

    PeerState& sender_;
    std::uint64_t window_;
    std::uint64_t granted_;
    std::uint64_t arrived_ = 0;
    std::uint64_t released_ = 0;
    std::uint64_t requested_ = 0;
    std::uint64_t shared_limit_ = 0;
};

/// The credit that a receiver's senders share. It serves their requests in order of arrival, and gets each grant back
/// as that sender's messages are released.
class CreditPool {
public:
    /// Sends a grant to the credit's sender, if `grant_is_due()`.
    class Granter {
    public:
        virtual void consider_grant(ReceiveCredit& credit) = 0;

    protected:
        ~Granter() = default;
    };

    /// With `grants_ahead`, a grant is a quarter of a window larger than its request, so that a sender need not ask for
    /// every message. Without it, no sender keeps shared credit that it is not about to use.
    CreditPool(Granter& granter, std::uint64_t shared, bool grants_ahead) noexcept
        : granter_(granter), shared_(shared), grants_ahead_(grants_ahead) {}

    void add(std::uint64_t amount) {
        shared_ += amount;
        serve_requests();
    }

    /// A sender requests credit only for its next message, which costs at most `largest`. False if it asks for more.
    bool on_request(ReceiveCredit& credit, std::uint64_t limit, std::uint64_t largest) {
        if (limit > credit.limit() + largest) return false;
        credit.requested_ = std::max(credit.requested_, limit);
        granter_.consider_grant(credit);
        waiting_.add_once(credit);
        serve_requests();
        return true;
    }

    /// The memory for `amount` is free again. The caller considers a grant to this sender.
    void release(ReceiveCredit& credit, std::uint64_t amount) {
        const std::uint64_t before = credit.from_pool();
        credit.released_ += amount;
        shared_ += before - credit.from_pool();
        if (!waiting_.empty()) serve_requests();
    }

    /// Takes back what a failed sender had from the pool and did not use.
    void reclaim(ReceiveCredit& credit) {
        const std::uint64_t before = credit.from_pool();
        credit.shared_limit_ = std::min(credit.shared_limit_, credit.arrived_);
        credit.requested_ = 0;
        add(before - credit.from_pool());
    }

private:
    [[gnu::noinline]] void serve_requests() {
        while (!waiting_.empty() && waiting_.front().shortfall() <= shared_) {
            ReceiveCredit& credit = waiting_.pop_front();
            if (const std::uint64_t shortfall = credit.shortfall(); shortfall != 0) {
                const std::uint64_t grant = std::min(shared_, shortfall + (grants_ahead_ ? credit.window_ / 4 : 0));
                credit.shared_limit_ = credit.limit() + grant;
                shared_ -= grant;
            }
            granter_.consider_grant(credit);
        }
    }

    Granter& granter_;
    std::uint64_t shared_;
    bool grants_ahead_;
    LinkedList<ReceiveCredit> waiting_;
};

}  // namespace weft::detail
