#include "protocol/collectives.hpp"

#include "base/quantity.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail {

Collectives::Collectives(const Toolkit& kit)
    : kit_(kit),
      inline_limit_(std::min(4 * kibibyte, kit.context.peers.least_body_limit() - wire::record_header_size -
                                               sizeof(wire::ParcelHead) - sizeof(Ballot))) {
    add_group(kit.context.groups.job());
}

void Collectives::add_group(const std::shared_ptr<const Roster>& roster) {
    ended_broken_.erase(roster->id);
    groups_.try_emplace(roster->id, kit_, roster, inline_limit_);
}

void Collectives::remove_group(GroupId group) {
    if (!running_.contains(groups_.at(group))) forget(group);
}

void Collectives::forget(GroupId group) {
    if (groups_.at(group).is_broken()) ended_broken_.insert(group);
    groups_.erase(group);
}

Status Collectives::post(GroupId group, Assignment assignment, const Completion& completion, Origin origin) {
    if (Status status = kit_.context.check_open(origin); !status.done()) return status;
    if (Status status = Notifier::check(completion); !status.done()) return status;
    Collective& collective = groups_.at(group);
    if (Status status = collective.post(std::move(assignment), completion); status.failed()) return status;
    if (origin != Origin::own) ++kit_.context.statistics.collectives;
    running_.add_once(collective);
    collective.advance(std::nullopt);
    kit_.control.push();
    return Code::pending;
}

bool Collectives::on_parcel(PeerState& peer, Bytes item, bool offered, bool lost) {
    const std::optional<wire::ParcelHead> head = wire::take<wire::ParcelHead>(item);
    if (!head || (offered && item.size() != sizeof(wire::Extent))) return false;
    // Naming the worker that is blamed makes its state, and so this worker begins to mind it.
    std::optional<PeerIndex> failed;
    if (lost && head->label != 0 && head->label <= kit_.context.peers.size())
        failed = kit_.context.peers.at(head->label - 1).index;

    const auto found = groups_.find(head->group);
    if (found == groups_.end()) {
        const Status stray = failure(Code::invalid_argument, name_of(peer.id),
                                     " has begun a collective in a group that this worker has destroyed");
        if (offered) kit_.finish(peer, wire::load<wire::Extent>(item.data()).transfer, stray, wire::Mark::counted);
        // The others may not have heard yet that it failed. And a split that a failure interrupts may give some
        // members a group, and not others.
        if (!lost && !ended_broken_.contains(head->group) && !job_is_broken()) kit_.context.faults.report(stray);
    } else if (lost) {
        found->second.abandon({Code::peer_failed, printable(as_text(item))}, failed);
    } else {
        found->second.on_parcel(peer, *head, item, offered);
    }
    return true;
}

std::size_t Collectives::advance(const std::optional<Totals>& idle) {
    std::size_t count = 0;
    running_.drain([&](Collective& collective) {
        if (collective.advance(count == 0 ? idle : std::nullopt)) ++count;
        const GroupId group = collective.roster().id;
        if (collective.running()) {
            running_.push_back(collective);
        } else if (!kit_.context.groups.exists(group)) {
            forget(group);
        }
    });
    return count;
}

void Collectives::abandon(const PeerState* peer, const Status& status) {
    for (auto& [group, collective] : groups_) {
        if (peer == nullptr || collective.roster().index_of(peer->index))
            collective.abandon(status, peer != nullptr ? std::optional(peer->index) : std::nullopt);
    }
}

bool Collectives::give_up(std::uint64_t id, Code why) {
    const auto found = groups_.find(Collective::group_of_operation(id));
    return found != groups_.end() && found->second.give_up(id, why);
}

void Collectives::explain(Reasons& reasons) {
    for (auto& [group, collective] : groups_) {
        if (collective.running()) collective.explain(reasons);
    }
}

}  // namespace weft::detail
