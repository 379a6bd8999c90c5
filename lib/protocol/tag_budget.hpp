#pragma once

#include "base/list.hpp"
#include "protocol/context.hpp"
#include "protocol/control.hpp"
#include "wire/items.hpp"

#include <cstdint>
#include <limits>

namespace weft::detail {

/// The receiver's budget for tagged messages. Half is divided among the peers, and half is lent to those that ask.
class TagBudget {
public:
    TagBudget(Context& context, Control& control) noexcept
        : context_(context), control_(control), reserve_(context.limits.tag_budget / 2) {}

    void on_want(PeerState& peer, const wire::Limit& want) {
        peer.tag_receives.want(want.total);
        if (peer.tag_receives.grant_due()) due_.add_once(peer);
        borrowers_.add_once(peer);
        lend();
        if (peer.tag_receives.shortfall() != 0) ++context_.statistics.tagged_budget_full;
    }

    /// A message has been matched or dropped.
    void release(PeerState& peer, std::uint64_t cost) {
        const std::uint64_t loan = peer.tag_receives.loan();
        peer.tag_receives.consume(cost);
        reserve_ += loan - peer.tag_receives.loan();
        if (peer.tag_receives.grant_due()) due_.add_once(peer);
        if (!borrowers_.empty()) lend();
    }

    /// A worker that closes must let every message come, or their senders could not close. It drops what does not fit.
    void open_wide() {
        reserve_ = std::numeric_limits<std::uint64_t>::max() / 4;
        lend();
    }

    void abandon(PeerState& peer) {
        const std::uint64_t loan = peer.tag_receives.loan();
        peer.tag_receives.write_off();
        reserve_ += loan - peer.tag_receives.loan();
        lend();
    }

    void push() {
        due_.drain([&](PeerState& peer) {
            control_.post(peer, wire::Kind::tag_grant, wire::Limit{peer.tag_receives.grant()});
        });
    }

    [[nodiscard]] bool has_unsent() const noexcept { return !due_.empty(); }

private:
    // First come, first served.
    void lend() {
        while (!borrowers_.empty()) {
            PeerState& peer = *borrowers_.front();
            TagReceiveCredit& credit = peer.tag_receives;
            if (credit.shortfall() != 0) {
                const std::uint64_t loan = credit.loan();
                credit.borrow(reserve_);
                reserve_ -= credit.loan() - loan;
            }
            if (credit.grant_due()) due_.add_once(peer);
            if (credit.shortfall() != 0) return;
            borrowers_.pop_front();
        }
    }

    Context& context_;
    Control& control_;
    std::uint64_t reserve_;
    List<PeerState, &PeerState::next_tag_borrower> borrowers_;
    List<PeerState, &PeerState::next_tag_due> due_;
};

}  // namespace weft::detail
