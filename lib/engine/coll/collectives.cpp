#include "engine/coll/collectives.hpp"

#include <limits>
#include <utility>

namespace weft::detail {

Collectives::Collectives(PeerTable& peers, const Groups& groups, Ops& ops, ErrorQueue& errors, Control& control,
                         Rendezvous& rendezvous, Statistics& statistics, IdleTotals idle_totals)
    : peers_(peers),
      groups_(groups),
      ops_(ops),
      errors_(errors),
      control_(control),
      rendezvous_(rendezvous),
      statistics_(statistics),
      idle_totals_([this, of_worker = std::move(idle_totals)]() -> std::optional<Totals> {
          for (const GroupCollectives& group : running_) {
              if (group.is_busy()) return std::nullopt;
          }
          return of_worker();
      }) {
    add_group(groups.job());
}

void Collectives::add_group(const std::shared_ptr<const RankMap>& members) {
    retired_.erase(members->id);
    by_group_.try_emplace(members->id, idle_totals_, members, peers_, ops_, errors_, control_, rendezvous_);
}

bool Collectives::has_group(GroupId group) {
    retire_if_unused(group);
    return by_group_.contains(group);
}

// What a destroyed group had posted still runs, since the other members wait for it.
void Collectives::retire_if_unused(GroupId group) {
    const auto found = by_group_.find(group);
    if (found == by_group_.end() || groups_.exists(group) || found->second.is_running()) return;
    // The other members of a broken group may not have heard of that yet.
    retired_[group] =
        found->second.is_broken() ? std::numeric_limits<std::uint64_t>::max() : found->second.calls_ended();
    found->second.retire();
    LinkedList<GroupCollectives>::remove(found->second);
    constexpr std::size_t most_lately_retired = 16;
    if (lately_retired_.size() == most_lately_retired) lately_retired_.pop_back();
    lately_retired_.push_front(by_group_.extract(found));
}

void Collectives::forget_idle() {
    running_.drain([&](GroupCollectives& group) {
        group.is_running() ? running_.push_back(group) : retire_if_unused(group.members().id);
    });
}

Status Collectives::post(GroupId group, CollectiveArgs args, const Post& call) {
    if (Status status = peers_.check_open(call.origin); !status.done()) return status;
    if (Status status = Notifier::check(call.completion); !status.done()) return status;
    GroupCollectives& collectives = by_group_.at(group);
    if (Status status = collectives.post(std::move(args), call); status.failed()) return status;
    if (call.origin != Origin::internal) ++statistics_.collectives;
    if (collectives.is_running()) running_.add_once(collectives);
    control_.push();  // the news of a mismatch must leave before the caller hears of it
    return Code::pending;
}

void Collectives::break_group(GroupId group, const Status& status) {
    by_group_.at(group).abort({.and_later = 1}, status);
    control_.push();
}

void Collectives::abandon_groups() {
    for (auto& [id, group] : by_group_) {
        if (id != 0) group.abandon();
    }
}

bool Collectives::is_running() const noexcept {
    for (const GroupCollectives& group : running_) {  // NOLINT(readability-use-anyofallof): it is no standard iterator
        if (group.is_running()) return true;
    }
    return false;
}

bool Collectives::on_control(const Received& received) {
    if (received.peer.is_dynamic()) return false;
    switch (received.kind()) {
        case wire::coll::step:
        case wire::coll::step_rts:
        case wire::coll::probe:
            return received.decode_with_data<wire::coll::StepHeader>(
                [&](const auto& header, Bytes data) { return on_step(received, header, data); });
        case wire::coll::abort:
            return received.decode_with_data<wire::coll::Abort>(
                [&](const auto& abort, Bytes reason) { return on_abort(received.peer, abort, reason); });
        default: return false;
    }
}

bool Collectives::on_step(const Received& received, const wire::coll::StepHeader& header, Bytes data) {
    PeerState& peer = received.peer;
    const bool is_rts = received.kind() == wire::coll::step_rts;
    if (is_rts && data.size() != sizeof(Rts)) return false;
    if (header.group <= Groups::most && has_group(static_cast<GroupId>(header.group))) {
        return by_group_.at(header.group).on_step(peer, received.kind(), header, data);
    }
    const Status stray = failure(Code::invalid_argument, name_of(peer.id),
                                 " has begun a collective in a group that this worker has destroyed");
    // A split that a failure interrupts may give the group to some members and not to others.
    const auto retired = retired_.find(header.group);
    if ((retired == retired_.end() || header.call >= retired->second) && !job_is_broken()) errors_.report(stray);
    for (const auto& group : lately_retired_) {
        if (group.key() == header.group) return group.mapped().on_step(peer, received.kind(), header, data);
    }
    if (is_rts) rendezvous_.send_fin(peer, wire::load<Rts>(data.data()).source, stray);
    return true;
}

bool Collectives::on_abort(const PeerState& peer, wire::coll::Abort abort, Bytes reason) {
    // Looking up the failed worker creates its state, and so this worker begins to monitor it.
    if (abort.failed_worker < peers_.size()) peers_.at(abort.failed_worker);
    const auto found = by_group_.find(abort.group);
    if (found == by_group_.end()) return true;
    if (!found->second.members().index_of(peer.index)) return false;
    found->second.abort(
        abort, {abort.is_mismatch != 0 ? Code::invalid_argument : Code::peer_failed, printable(as_text(reason))});
    return true;
}

void Collectives::on_peer_failure(PeerState& peer, bool is_error) {
    if (!is_error || peer.is_dynamic()) return;
    for (auto& [id, group] : by_group_) {
        if (group.members().index_of(peer.index))
            group.abort({.failed_worker = peer.index, .and_later = 1}, peer.failure);
    }
}

void Collectives::on_tick() {
    forget_idle();
    for (GroupCollectives& group : running_) group.on_tick();
}

bool Collectives::needs_tick() const {
    for (const GroupCollectives& group : running_) {  // NOLINT(readability-use-anyofallof): it is no standard iterator
        if (group.needs_tick()) return true;
    }
    return false;
}

}  // namespace weft::detail
