#include "engine/tag/grants.hpp"

#include <utility>

namespace weft::detail {

[[gnu::noinline]] void TagGrants::consider_grant(ReceiveCredit& credit) {
    if (!credit.grant_is_due()) return;
    control_.post(credit.sender(), wire::tag::credit_grant, wire::tag::Number{credit.grant()});
}

bool TagGrants::on_request(PeerState& peer, std::uint64_t limit) {
    ReceiveCredit& credit = peer.state<PeerTags>().receive_credit;
    if (!pool_.on_request(credit, limit, credit.window() / 2)) return false;
    if (credit.shortfall() != 0) ++statistics_.tagged_budget_full;
    return true;
}

// A wait for anything else may depend on this one too, but is not known to. So it is no error at the limit.
void TagGrants::on_blocked(PeerState& peer, wire::tag::Blocked cause, bool is_in_collective) {
    using wire::tag::Blocked;
    auto& tags = peer.state<PeerTags>();
    const std::uint64_t released = tags.receive_credit.released();
    const bool has_probed = std::exchange(tags.blockage.vain_probes, vain_probes_) != vain_probes_;
    if (std::exchange(tags.blockage.released, released) != released) {
        tags.blockage.is_reported = false;
        return;
    }
    // A client must not be able to fill its server's memory.
    const bool is_behind =
        tags.posted != 0 || (!peer.is_dynamic() && (posted_for_any_ != 0 || has_probed || is_in_collective));
    const bool is_present = peers_.presence != Presence::absent;
    const bool may_be_behind = peers_.presence == Presence::waiting || (is_present && posted_ != 0);
    if (!is_behind && (!may_be_behind || peer.is_dynamic())) return;
    if (cause == Blocked::by_own_budget) {
        if (peer.control.records.empty()) control_.post(peer, wire::tag::grow, wire::tag::Number{});
    } else if (cause == Blocked::by_receiver && !budget_.is_at_limit()) {
        if (tags.receive_credit.shortfall() != 0) pool_.add(budget_.grow());
    } else if (is_behind && is_present && (cause == Blocked::by_own_limit || tags.receive_credit.shortfall() != 0) &&
               !std::exchange(tags.blockage.is_reported, true)) {
        report_overflow(peer, cause);
    }
}

void TagGrants::report_overflow(const PeerState& peer, wire::tag::Blocked cause) {
    std::size_t count = 0;
    std::uint64_t tag = 0;
    unexpected_.for_each([&](const Unexpected& message) {
        if (message.arrival.peer == &peer && count++ == 0) tag = message.pattern.tag;
    });
    errors_.report(failure(Code::backlog_full, "a receive or a collective is stuck behind ",
                           count_of(count, "unexpected message"), " from ", name_of(peer.id),
                           count != 0 ? concat(", such as one with tag ", tag) : "", ". The ",
                           cause == wire::tag::Blocked::by_receiver ? "receiver" : "sender", " is at its limit of ",
                           TagBudget::most_growth, " times WEFT_TAG_BUDGET. Receive them sooner, or raise that."));
}

}  // namespace weft::detail
