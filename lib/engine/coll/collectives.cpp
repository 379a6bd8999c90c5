#include "engine/coll/collectives.hpp"

#include <limits>
#include <utility>

namespace weft::detail {

Collectives::Collectives(ModuleTable& table, GroupCollectives::Common common, const Groups& groups,
                         Statistics& statistics)
    : Module(table, wire::coll::module, wire::coll::label_of),
      common_(std::move(common)),
      groups_(groups),
      statistics_(statistics) {
    common_.idle_totals = [this, of_worker =
                                     std::move(common_.idle_totals)](const RankMap& members) -> std::optional<Totals> {
        if (running_.any_of(std::mem_fn(&GroupCollectives::is_busy))) return std::nullopt;
        std::optional<Totals> totals = of_worker(members);
        // The collectives of other groups are no part of a smaller group's quiescence, and need never end.
        if (!totals || (members.id != 0 && members.id != survivors_->members().id)) return totals;
        return Totals{(*totals)[0] + common_.shared_steps, (*totals)[1] + common_.shared_steps};
    };
    on_group_added(groups.job());
    job_ = survivors_ = &by_group_.at(0);
}

void Collectives::on_group_added(const std::shared_ptr<const RankMap>& members) {
    retired_.erase(members->id);
    GroupCollectives& group = by_group_.try_emplace(members->id, common_, members).first->second;
    for (const PeerIndex member : members->members) {
        const PeerState* const peer = common_.peers.find_used(member);
        if (peer != nullptr && peer->failed()) group.abort({.and_later = 1}, peer->failure);
    }
}

void Collectives::on_group_shrunk(const RankMap& from, const RankMap& to) {
    const RankMap& survivors = survivors_->members();
    for (std::uint32_t index = 0; index < survivors.size; ++index) {
        if (!from.index_of(survivors.member(index))) return;
    }
    survivors_ = &by_group_.at(to.id);
}

bool Collectives::has_group(GroupId group) {
    retire_if_unused(group);
    return by_group_.contains(group);
}

// What a destroyed group had posted still runs, since the other members wait for it.
void Collectives::retire_if_unused(GroupId group) {
    const auto found = by_group_.find(group);
    if (found == by_group_.end() || groups_.exists(group) || found->second.is_running() || &found->second == survivors_)
        return;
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
    if (Status status = common_.peers.check_open(call.origin); !status.done()) return status;
    if (Status status = Notifier::check(call.completion); !status.done()) return status;
    GroupCollectives& collectives = of(group);
    if (Status status = collectives.post(std::move(args), call); status.failed()) return status;
    if (call.origin != Origin::internal) ++statistics_.collectives;
    if (collectives.is_running()) running_.add_once(collectives);
    if (call.origin != Origin::internal) common_.ops.resume_ready();  // fetches the steps whose RTS has come
    common_.control.push();  // the news of a mismatch must leave before the caller hears of it
    return Code::pending;
}

void Collectives::break_group(GroupId group, const Status& status) {
    by_group_.at(group).abort({.and_later = 1}, status);
    common_.control.push();
}

void Collectives::abandon_groups() {
    for (auto& [id, group] : by_group_) {
        if (id != 0) group.abandon();
    }
}

bool Collectives::is_running() const noexcept {
    return running_.any_of(std::mem_fn(&GroupCollectives::is_running));
}

bool Collectives::on_control(const Received& received) {
    if (received.peer.is_dynamic()) return false;
    switch (received.kind()) {
        case wire::coll::step:
        case wire::coll::step_rts:
        case wire::coll::probe:
            return received.decode_with_data<wire::coll::StepHeader>([&](const auto& header, Bytes data) {
                return on_step(received.peer, {received.kind(), header, data, 0, data.size()});
            });
        case wire::coll::step_fragment:
            return received.decode_with_data<wire::coll::FragmentHeader>([&](const auto& header, Bytes data) {
                return header.size <= most_frames_in_step * wire::largest_frame_limit &&
                       fits(header.offset, data.size(), header.size) &&
                       on_step(received.peer, {received.kind(), header.step, data, header.offset, header.size});
            });
        case wire::coll::abort:
            return received.decode_with_data<wire::coll::Abort>(
                [&](const auto& abort, Bytes reason) { return on_abort(received.peer, abort, reason); });
        default: return false;
    }
}

bool Collectives::on_step(PeerState& peer, const StepArrival& arrival) {
    const wire::coll::StepHeader& header = arrival.header;
    const bool is_rts = arrival.kind == wire::coll::step_rts;
    if (is_rts && arrival.size != sizeof(Rts)) return false;
    if (header.group == 0) return job_->on_step(peer, arrival);
    if (header.group <= Groups::most && has_group(static_cast<GroupId>(header.group))) {
        return by_group_.at(header.group).on_step(peer, arrival);
    }
    const Status stray = failure(Code::invalid_argument, name_of(peer.id),
                                 " has begun a collective in a group that this worker has destroyed");
    // A split that a failure interrupts may give the group to some members and not to others.
    const auto retired = retired_.find(header.group);
    if ((retired == retired_.end() || header.call >= retired->second) && !job_->is_broken())
        common_.errors.report(stray);
    for (const auto& group : lately_retired_) {
        if (group.key() == header.group) return group.mapped().on_step(peer, arrival);
    }
    if (is_rts) common_.rendezvous.send_fin(peer, wire::load<Rts>(arrival.data.data()).source_op, stray);
    return true;
}

bool Collectives::on_abort(const PeerState& peer, wire::coll::Abort abort, Bytes reason) {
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
        if (group.members().index_of(peer.index)) group.abort({.and_later = 1}, peer.failure);
    }
}

void Collectives::on_tick() {
    forget_idle();
    for (GroupCollectives& group : running_) group.on_tick();
}

bool Collectives::needs_tick() const {
    return running_.any_of(std::mem_fn(&GroupCollectives::needs_tick));
}

}  // namespace weft::detail
