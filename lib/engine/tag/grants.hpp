#pragma once

#include "engine/channel/control.hpp"
#include "engine/core/credit.hpp"
#include "engine/core/error_queue.hpp"
#include "engine/core/peer_table.hpp"
#include "engine/tag/budget.hpp"
#include "engine/tag/peer_tags.hpp"
#include "engine/tag/unexpected.hpp"

#include <cstddef>
#include <cstdint>
#include <limits>

namespace weft::detail {

/// Grants the senders of tagged messages their credit in this worker's budget for unexpected messages. Half of the
/// budget is divided among the peers, and half is shared.
class TagGrants final : private CreditPool::Granter {
public:
    TagGrants(const PeerTable& peers, ErrorQueue& errors, Control& control, UnexpectedMessages& unexpected,
              Statistics& statistics, std::size_t budget) noexcept
        : peers_(peers),
          errors_(errors),
          control_(control),
          unexpected_(unexpected),
          statistics_(statistics),
          budget_(budget),
          pool_(*this, budget / 2, true) {}

    /// A message of this cost has matched, or has been dropped.
    void release(ReceiveCredit& credit, std::size_t cost) {
        pool_.release(credit, cost);
        if (credit.grant_is_due()) consider_grant(credit);
    }
    /// False if the request is malformed.
    bool on_request(PeerState& peer, std::uint64_t limit);
    /// Enlarges the budget that blocks the peer, if this worker is waiting and takes none of the peer's messages.
    void on_blocked(PeerState& peer, wire::tag::Blocked cause, bool is_in_collective);

    void on_peer_failure(PeerTags& tags) { pool_.reclaim(tags.receive_credit); }
    /// A closing worker must let every message come, or their senders could not close. It drops what does not fit.
    void on_closing() { pool_.add(std::numeric_limits<std::uint64_t>::max() / 4); }
    [[nodiscard]] bool is_over_budget() const noexcept { return statistics_.tagged_held_bytes > budget_.size(); }

    // These two tell `on_blocked` what the program is waiting for. `source` is null for a receive from any.
    void count_posted(PeerState* source, bool is_posted) {
        const std::size_t change = is_posted ? 1 : std::numeric_limits<std::size_t>::max();  // which wraps around
        posted_ += change;
        (source != nullptr ? source->state<PeerTags>().posted : posted_for_any_) += change;
    }
    void count_vain_probe() noexcept { ++vain_probes_; }

private:
    void consider_grant(ReceiveCredit& credit) override;
    void report_overflow(const PeerState& peer, wire::tag::Blocked cause);

    const PeerTable& peers_;
    ErrorQueue& errors_;
    Control& control_;
    UnexpectedMessages& unexpected_;
    Statistics& statistics_;
    TagBudget budget_;
    CreditPool pool_;
    std::size_t posted_ = 0;  // receives
    std::size_t posted_for_any_ = 0;
    std::uint64_t vain_probes_ = 0;
};

}  // namespace weft::detail
