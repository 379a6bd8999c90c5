#include "protocol/collective.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weft::detail {
namespace {

// A slow member may be sent one of these by every other.
constexpr std::size_t alltoall_inline_limit = 256;
constexpr unsigned group_id_bits = 8 * sizeof(GroupId);

}  // namespace

Status Collective::post(Assignment assignment, const Completion& completion) {
    if (broken_.failed()) return broken_;
    Posted& posted = queue_.emplace_back(
        Posted{std::move(assignment), Notifier(completion), ++posted_ << group_id_bits | roster_->id});
    posted.timer = kit_.follow(posted.notifier, OperationKind::collective, posted.id);
    return Code::pending;
}

bool Collective::advance(const std::optional<Totals>& idle) {
    bool changed = false;
    // Ending a round may run a callback, so the next must ask again whether the worker is idle.
    while (running() && (plan_ || begin(changed ? std::nullopt : idle))) {
        for (; next_step_ < plan_->steps.size() && take_step(plan_->steps[next_step_]); ++next_step_) changed = true;
        if (next_step_ < plan_->steps.size() || !end_round()) break;
        changed = true;
    }
    return changed;
}

bool Collective::begin(const std::optional<Totals>& idle) {
    if (queue_.front().given_up.failed()) abandon(queue_.front().given_up);
    Assignment& assignment = queue_.front().assignment;
    if (is_quiescence()) {
        if (!idle && !broken_.failed()) return false;
        totals_ = idle.value_or(Totals{});
        assignment.reduction = {Reduce::sum, Number::of<std::uint64_t>()};
        assignment.input = assignment.output = std::as_writable_bytes(std::span(totals_));
    }
    plan_.emplace(assignment, roster_->own, roster_->size, inline_limit_);
    next_step_ = 0;
    failure_ = broken_;
    return true;
}

// False if it must wait.
bool Collective::take_step(const Step& step) {
    if (broken_.failed()) return true;
    switch (step.kind) {
        case Step::Kind::send: send(step); break;
        case Step::Kind::receive:
        case Step::Kind::receive_ballot: receive(step); break;
        case Step::Kind::wait: return outstanding_ == 0;
        case Step::Kind::merge: merge(step); break;
        case Step::Kind::verdict: judge(step); break;
        case Step::Kind::combine: combine(step.member, step.from, step.into); break;
        case Step::Kind::copy:
            if (!step.from.empty()) std::memmove(step.into.data(), step.from.data(), step.from.size());
    }
    return true;
}

void Collective::send(const Step& step) {
    PeerState& peer = peer_of(step.member);
    const wire::ParcelHead head{round_, roster_->id, step.label};
    const std::uint32_t marks = wire::Mark::awaited | (is_quiescence() ? 0 : wire::Mark::counted);
    const bool to_all = queue_.front().assignment.purpose == Purpose::alltoall;
    peer.link.needed = true;
    told_.push_back(&peer);
    if (step.from.size() <= (to_all ? alltoall_inline_limit : sizeof(Ballot) + inline_limit_)) {
        kit_.control.post(peer, wire::Kind::parcel, head, marks, step.from);
        return;
    }
    Offered& offered = queue_.front().timer ? kit_.offers.in_frames(peer, {&step.from, 1})
                                            : kit_.offers.in_place(peer, {&step.from, 1});
    offers_.push_back(offered.id);
    offered.ended = [this, &peer](const Status& status) { end_transfer(peer, status); };
    ++outstanding_;
    kit_.control.post(peer, wire::Kind::parcel_offer, head, marks, wire::bytes_of(offered.extent()));
}

void Collective::receive(const Step& step) {
    ++outstanding_;
    if (const auto node = early_.extract(Key{round_, step.member, step.label})) {
        accept(step, node.mapped().data, node.mapped().offered);
    } else {
        expected_.push_back(&step);
        peer_of(step.member).link.needed = true;
    }
}

void Collective::on_parcel(PeerState& peer, const wire::ParcelHead& head, Bytes data, bool offered) {
    const std::optional<std::uint32_t> member = roster_->index_of(peer.index);
    const auto expected = std::find_if(expected_.begin(), expected_.end(), [&](const Step* step) {
        return head.round == round_ && step->member == member && step->label == head.label;
    });
    if (expected != expected_.end()) {
        const Step& step = **expected;
        expected_.erase(expected);
        accept(step, data, offered);
        return;
    }
    if (broken_.failed()) {
        if (offered) kit_.finish(peer, wire::load<wire::Extent>(data.data()).transfer, broken_, wire::Mark::counted);
        return;
    }
    constexpr std::size_t most_in_rounds = 256;  // besides one from each member
    if (!member || head.round - round_ > 1 || early_.size() >= roster_->size + most_in_rounds ||
        !early_.try_emplace({head.round, *member, head.label}, Parcel{{data.begin(), data.end()}, offered}).second) {
        kit_.context.malformed(peer, "it holds step ", head.label, " of collective ", head.round,
                               ", which is not its turn");
    }
}

void Collective::accept(const Step& step, Bytes data, bool offered) {
    PeerState& peer = peer_of(step.member);
    const wire::Extent extent = offered ? wire::load<wire::Extent>(data.data()) : wire::Extent{.size = data.size()};
    const auto finish = [this, &peer, transfer = extent.transfer](const Status& status) {
        kit_.finish(peer, transfer, status, wire::Mark::counted | wire::Mark::awaited);
        told_.push_back(&peer);
    };
    const bool ballot = step.kind == Step::Kind::receive_ballot && !offered && data.size() >= sizeof(Ballot);
    if (!ballot && extent.size != step.into.size()) {
        if (offered) finish({});  // the mistake may be this member's, so only it fails
        failure_ = failure(Code::wrong_size, name_of(peer.id), " sent ", extent.size,
                           " bytes in a collective, and this member's buffer for them has ", step.into.size());
        end_transfer(peer, {});
    } else if (offered) {
        kit_.mover.read(
            peer, FarMemory::in(extent).under(queue_.front().timer), step.into, {},
            [this, &peer, finish](const Status& status) {
                finish(status);
                end_transfer(peer, status);
            },
            this);
    } else {
        std::copy_n(data.begin(), std::min(data.size(), step.into.size()), step.into.begin());
        end_transfer(peer, {});
    }
}

// What did not arrive must not be passed on, and the members that wait for it must hear so.
void Collective::end_transfer(const PeerState& peer, const Status& status) {
    --outstanding_;
    if (!status.failed()) return;
    // A member's refusal or withdrawal may overtake the parcel that says why.
    const bool has_given_up = status.code() == Code::rejected || status.code() == Code::cancelled;
    abandon(has_given_up ? failure(Code::peer_failed, describe(queue_.front()), " has failed at ", name_of(peer.id))
                         : status);
}

void Collective::combine(std::uint32_t member, Bytes theirs, std::span<std::byte> ours) const noexcept {
    const bool we_lead = roster_->own < member;
    queue_.front().assignment.reduction.apply(ours, we_lead ? ours.data() : theirs.data(),
                                              we_lead ? theirs.data() : ours.data());
}

void Collective::merge(const Step& step) {
    const auto ours = wire::load<Ballot>(step.into.data());
    const auto theirs = wire::load<Ballot>(step.from.data());
    wire::store(step.into.data(), Ballot{std::min(ours.least, theirs.least), std::max(ours.greatest, theirs.greatest)});
    combine(step.member, step.from.subspan(sizeof(Ballot)), step.into.subspan(sizeof(Ballot)));
}

void Collective::judge(const Step& step) {
    const auto ballot = wire::load<Ballot>(step.from.data());
    if (ballot.least == ballot.greatest) return;
    const Signature own = Signature::of(queue_.front().assignment);
    failure_ =
        failure(Code::invalid_argument, "the workers disagree on a collective call: this one called ", own.describe(),
                ", and another ", (own == ballot.least ? ballot.greatest : ballot.least).describe());
    next_step_ = plan_->steps.size() - 1;
}

// The caller may go on to block outside weft, so what others wait for must have left.
bool Collective::end_round() {
    std::erase_if(told_,
                  [&](const PeerState* peer) { return broken_.failed() || Control::awaited_records_left(*peer); });
    if (outstanding_ != 0 || !told_.empty()) return false;
    plan_.reset();
    offers_.clear();
    ++round_;
    if (is_quiescence() && !failure_.failed() &&
        (std::exchange(previous_totals_, totals_) != totals_ || totals_[0] != totals_[1])) {
        return true;
    }
    previous_totals_.reset();
    const Assignment& ended = queue_.front().assignment;
    if (ended.purpose == Purpose::close && !ended.more_follow && !failure_.failed()) {
        broken_ = failure(Code::cancelled, "the runtime was closed before a collective had begun");
    }
    queue_.front().notifier.end(failure_, kit_.callbacks);
    queue_.pop_front();
    return true;
}

std::string Collective::describe(const Posted& posted) {
    return concat(Signature::of(posted.assignment).describe(), " (collective ", posted.id >> group_id_bits, ')');
}

bool Collective::give_up(std::uint64_t id, Code why) {
    const auto posted = std::ranges::find(queue_, id, &Posted::id);
    if (posted == queue_.end() || posted->given_up.failed()) return false;
    const Status status = given_up(why, describe(*posted), " at ", name_of(peer_of(roster_->own).id));
    if (posted != queue_.begin() || !plan_) {
        // Those before it go on. Planning would read its input.
        posted->assignment = {};
        posted->given_up = status;
    } else {
        abandon(status);
        if (!kit_.mover.disown(this, status) || !kit_.offers.disown(offers_)) return false;
    }
    return posted->notifier.end(status, kit_.callbacks);
}

void Collective::explain(Reasons& reasons) {
    const std::string what = describe(queue_.front());
    if (!plan_) reasons.note(what, ": this worker still has work to finish");
    for (const Step* const step : expected_) {
        const PeerState& peer = peer_of(step->member);
        reasons.wait_on(peer, what, ": no word from ", name_of(peer.id));
    }
    if (plan_ && is_quiescence() && previous_totals_ && (*previous_totals_)[0] != (*previous_totals_)[1]) {
        reasons.note(what, ": the job has sent more than it has handled");
    }
}

void Collective::abandon(const Status& status, std::optional<PeerIndex> failed) {
    if (broken_.failed()) return;
    broken_ = failure_ = status;
    constexpr std::size_t longest_cause = 256;  // fits the smallest frame
    const std::string_view cause = status.message().substr(0, longest_cause);
    // Each member passes it on, so it reaches all that are left in a logarithmic number of rounds.
    for (std::uint32_t distance = 1; distance < roster_->size; distance *= 2) {
        for (const std::uint32_t step : {distance, roster_->size - distance}) {
            kit_.control.post(peer_of((roster_->own + step) % roster_->size), wire::Kind::parcel,
                              wire::ParcelHead{.group = roster_->id, .label = failed ? *failed + 1 : 0},
                              wire::Mark::counted | wire::Mark::lost, std::as_bytes(std::span(cause)));
        }
    }
    outstanding_ -= expected_.size();
    expected_.clear();
    for (const auto& [key, parcel] : std::exchange(early_, {})) {
        if (!parcel.offered) continue;
        kit_.finish(peer_of(std::get<1>(key)), wire::load<wire::Extent>(parcel.data.data()).transfer, status,
                    wire::Mark::counted);
    }
}

}  // namespace weft::detail
