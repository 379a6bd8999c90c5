#include "engine/coll/group_collectives.hpp"

#include "base/runs.hpp"
#include "engine/coll/collective.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace weft::detail {
namespace {

using wire::coll::StepHeader;

GroupLayout layout_of(const RankMap& group, std::uint32_t workers_per_host) {
    const auto host_of = [&](std::uint32_t member) { return group.member(member) / workers_per_host; };
    return {group.own, group.size, group.id == 0 ? workers_per_host : uniform_block_length(group.size, host_of)};
}

}  // namespace

GroupCollectives::GroupCollectives(Common& common, std::shared_ptr<const RankMap> members)
    : common_(common),
      members_(std::move(members)),
      peers_(common.peers),
      ops_(common.ops),
      errors_(common.errors),
      control_(common.control),
      rendezvous_(common.rendezvous),
      layout_(layout_of(*members_, peers_.workers_per_host())),
      aborts_(peers_, control_, *members_),
      segments_(SharedSegments::of(*members_, common.transport)) {}

bool GroupCollectives::is_busy() const noexcept {
    if (is_shared_) return !segments_->is_waiting();
    return is_running() && !current().is_quiescence() && (sent_ || (expected_.empty() && current().children.empty()));
}

// Running a call -----------------------------------------------------------------------------------------------------

Status GroupCollectives::post(CollectiveArgs&& args, const Post& call) {
    if (const Status* const failure = aborts_.find(call_); failure != nullptr && is_broken()) return *failure;
    auto& collective = ops_.start<Collective>(call.spec(nullptr, Scope::none), *this, std::move(args), ++posted_);
    queue_.push_back(collective);
    if (&current() != &collective) return Code::pending;
    collective.is_quiescence() ? ops_.watch(collective) : advance();
    return Code::pending;
}

bool GroupCollectives::run_at_once(const CollectiveArgs& args, unsigned looks) {
    if (is_running() || !early_.entries.empty() || aborts_.find(call_) != nullptr) return false;
    if (segments_ && segments_->takes(args) ? !share_at_once(args, looks) : !send_at_once(args)) return false;
    ++posted_;
    next_call();
    return true;
}

inline bool GroupCollectives::share_at_once(const CollectiveArgs& args, unsigned looks) {
    publish(args, looks != 0);
    SharedSegments::Outcome outcome = segments_->collect(args);
    for (; outcome == SharedSegments::Outcome::waiting && looks != 0; --looks) outcome = segments_->collect(args);
    return outcome == SharedSegments::Outcome::done;
}

void GroupCollectives::advance() {
    while (is_running()) {
        Collective& collective = current();
        if (!has_begun_ && !begin(collective)) break;
        if (is_shared_ && !collect(collective)) break;
        while (!steps_.empty() && !collective.failed() && take_step(collective, steps_.front()))
            steps_ = steps_.subspan(1);
        if (collective.failed()) {
            abort({.call = call_}, collective.failure);
            sent_.reset();
        }
        if (!end_round(collective)) break;
    }
    if (!is_running()) return;
    if (sent_ || current().args.after != nullptr) {
        ops_.retry(current());
    } else if (!has_begun_ || (expected_.empty() && current().children.empty())) {
        ops_.watch(current());
    } else {
        Ops::suspend(current());  // until a step arrives, or a child ends
    }
}

bool GroupCollectives::begin(Collective& collective) {
    if (collective.breaks_group) abort({.call = call_, .and_later = 1}, collective.failure);
    if (const Status* const failure = aborts_.find(call_)) collective.fail(*failure);
    CollectiveArgs& args = collective.args;
    if (!ops_.has_passed(collective, args.after)) return false;
    // The segments take only host memory. They refuse an alltoall on a device, which then gets a schedule.
    const auto must_be_published = [&] {
        return segments_ && segments_->takes(args) && args.kind != CollectiveKind::alltoall;
    };
    if (args.is_on_device && !collective.failed() && (HostCopies::are_needed(args) || must_be_published())) {
        host_copies_ = std::make_unique<HostCopies>();
        collective.fail(host_copies_->substitute(args, members_->own, ops_.devices()));
    }
    if (collective.is_quiescence() && !collective.failed()) {
        const std::optional<Totals> idle = is_last_round_ ? Totals() : common_.idle_totals(*members_);
        if (!idle) return false;
        totals_ = *idle;
        args.reduction = {Reduce::sum, Number::of<std::uint64_t>()};
        args.input = args.output = std::as_writable_bytes(std::span(totals_));
    }
    const Signature signature = signature_of(args);
    note_signature(signature);
    has_begun_ = true;
    is_shared_ = segments_ && segments_->takes(args) && !collective.failed();
    if (is_shared_) ticks_ = 0;
    if (is_shared_ && !segments_->has_published(call_)) publish(args, false);
    if (!is_shared_ && !collective.failed()) build_schedule(args);

    for (auto early = early_.entries.lower_bound({call_, 0, 0});
         early != early_.entries.end() && std::get<0>(early->first) == call_; ++early) {
        if (early->second.signature != signature) {
            on_mismatch(call_, signature, Signature(early->second.signature));
            break;
        }
    }
    return true;
}

void GroupCollectives::build_schedule(const CollectiveArgs& args) {
    schedule_.build(args, layout_, call_);
    steps_ = schedule_.steps;
}

// It is passed in registers: a copy from memory would wait for every earlier store, even to a line that others poll.
void GroupCollectives::note_signature(Signature signature) {
    if (history_.size() <= call_ % calls_remembered) history_.emplace_back();
    history_[call_ % calls_remembered] = signature;
}

void GroupCollectives::next_call() {
    while (!early_.entries.empty() && std::get<0>(early_.entries.begin()->first) == call_)
        early_.erase(early_.entries.begin());
    sent_at_once_ = 0;
    if (++call_ > calls_remembered) aborts_.forget_before(call_ - calls_remembered);
}

// Any record wakes a member, and a probe has no other effect.
void GroupCollectives::publish(const CollectiveArgs& args, bool others_spin) {
    std::uint64_t sleepers = segments_->publish(args, call_, others_spin);
    note_signature(signature_of(args));
    ++common_.shared_steps;
    for (; sleepers != 0; sleepers &= sleepers - 1) send_probe(static_cast<std::uint32_t>(std::countr_zero(sleepers)));
}

// False if the call must wait. Otherwise it is over, or goes on with a schedule.
bool GroupCollectives::collect(Collective& collective) {
    using Outcome = SharedSegments::Outcome;
    SharedSegments& segments = *segments_;
    Outcome outcome = Outcome::waiting;
    while (!collective.failed() && (outcome = segments.collect(collective.args)) == Outcome::waiting) {
        if (std::exchange(awaited_member_, segments.member()) != segments.member()) ticks_ = 0;
        if (!segments.ask_for_wake_up()) continue;
        peer_of(segments.member()).liveness.needed = true;
        return false;
    }
    if (collective.failed()) segments.withdraw();
    is_shared_ = false;
    ++common_.shared_steps;
    if (outcome == Outcome::too_large) build_schedule(collective.args);
    if (outcome == Outcome::mismatch) on_mismatch(call_, signature_of(collective.args), segments.signature());
    if (outcome == Outcome::wrong_size) {
        wrong_size_ = wrong_size(peer_of(segments.member()), segments.block_size(),
                                 collective.args.from[segments.member()].size());
    }
    if (outcome == Outcome::overrun) {
        collective.fail(failure(Code::invalid_argument, name_of(peer_of(segments.member()).id),
                                " has overwritten its part of this call, after later collective calls had failed"));
    }
    return true;
}

// False if the call must wait. Otherwise it has ended, or is a quiescence that needs another round.
bool GroupCollectives::end_round(Collective& collective) {
    if ((!steps_.empty() && !collective.failed()) || !collective.children.empty()) return false;
    // The caller may go on to block outside weft, so the steps that others wait for must have left.
    std::erase_if(sent_to_,
                  [&](const PeerState* peer) { return collective.failed() || Control::awaited_have_left(*peer); });
    if (!sent_to_.empty()) return false;

    if (const std::unique_ptr<HostCopies> copies = std::move(host_copies_);
        copies && !collective.failed() && !wrong_size_.failed())
        collective.fail(copies->write_back(ops_.devices()));
    schedule_.end();
    steps_ = {};
    has_begun_ = false;
    next_call();
    if (collective.is_quiescence() && !collective.failed() && needs_another_round(collective.args)) return true;
    is_last_round_ = false;
    previous_totals_.reset();
    if (collective.args.kind == CollectiveKind::close && !collective.args.more_follow && !collective.failed()) {
        aborts_.break_from(call_, failure(Code::cancelled, "the runtime was closed before a collective had begun"));
    }
    ops_.finish(collective, std::exchange(wrong_size_, {}));
    return true;
}

bool GroupCollectives::needs_another_round(const CollectiveArgs& args) {
    if (is_last_round_) return false;
    if (std::exchange(previous_totals_, totals_) != totals_ || totals_[0] != totals_[1]) return true;
    if (args.phase_is_over != nullptr) *args.phase_is_over = true;
    is_last_round_ = args.kind == CollectiveKind::quiesce;
    return is_last_round_;
}

// Calls that fail, or wait long ---------------------------------------------------------------------------------------

void GroupCollectives::on_mismatch(std::uint64_t call, const Signature& ours, const Signature& theirs) {
    const Status status = failure(Code::invalid_argument, "the workers disagree on a collective call: one called ",
                                  describe(ours), ", and another ", describe(theirs));
    if (call < call_) errors_.report(status);  // this member's call has ended, and the other's may have too
    abort({.call = call}, status);
}

void GroupCollectives::abort(const wire::coll::Abort& abort, const Status& status) {
    if (abort.and_later == 0 && abort.call + calls_remembered < call_) return;
    aborts_.spread(abort, status);
    for (auto early = early_.entries.begin(); early != early_.entries.end();) {
        const auto [call, member, label] = early->first;
        const bool has_failed = aborts_.find(call) != nullptr;
        if (has_failed) decline(peer_of(member), call, early->second.kind, early->second.data());
        early = has_failed ? early_.erase(early) : std::next(early);
    }
    const Status* const failure = aborts_.find(call_);
    if (failure == nullptr || !is_running()) return;
    expected_.clear();
    current().fail(*failure);
    ops_.schedule(current());
}

void GroupCollectives::retire() {
    const Status status = failure(Code::invalid_argument, name_of(peer_of(members_->own).id),
                                  " has destroyed the group without making this collective call");
    early_.entries.empty() ? aborts_.break_from(call_, status) : abort({.call = call_, .and_later = 1}, status);
}

// A quiescence takes several numbers, so one that is unfinished may fail too.
void GroupCollectives::abandon() {
    std::uint64_t next = call_;
    for ([[maybe_unused]] const Collective& collective : queue_) ++next;
    abort({.call = next, .and_later = 1},
          failure(Code::peer_failed, name_of(peer_of(members_->own).id),
                  " is closing after a failure in the job, and makes no more collective calls"));
}

void GroupCollectives::on_tick() {
    if (!needs_tick() || ++ticks_ != ticks_before_probe) return;
    if (is_shared_) send_probe(segments_->member());
    for (const Expected& expected : expected_) send_probe(expected.step->member);
}

void GroupCollectives::send_probe(std::uint32_t member) {
    PeerState& peer = peer_of(member);
    const StepHeader header{call_, members_->id_at(peer.index), probe_label, history_[call_ % calls_remembered]};
    control_.post_now(peer, wire::coll::probe, header, 0, {});
}

void GroupCollectives::explain(const Collective& collective, Explanation& explanation) const {
    const std::string what = collective.name();
    if (!has_begun_)
        explanation.note(what, collective.args.after != nullptr ? ": its event of the GPU has not completed"
                                                                : ": this worker still has work to finish");
    const auto wait_for = [&](const PeerState& peer) {
        explanation.wait_on(peer, what, ": no word from ", name_of(peer.id));
    };
    if (is_shared_) wait_for(peer_of(segments_->member()));
    for (const Expected& expected : expected_) wait_for(peer_of(expected.step->member));
    if (sent_) {
        const PeerState& peer = peer_of(steps_.front().member);
        explanation.wait_on(peer, what, ": data is waiting for frames to ", name_of(peer.id));
    }
    for (const Op& child : collective.children) {
        explanation.wait_on(*child.peer, what, ": data is on its way to or from ", name_of(child.peer->id));
    }
    if (has_begun_ && previous_totals_ && (*previous_totals_)[0] != (*previous_totals_)[1]) {
        explanation.note(what, ": the job has sent more than it has handled");
    }
}

}  // namespace weft::detail
