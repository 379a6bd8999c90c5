#include "engine/coll/group_collectives.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

namespace weft::detail {
namespace {

using wire::coll::StepHeader;

// Members are at most `most_calls_ahead` apart. Twice that also covers their records that are still on the way.
constexpr std::uint64_t calls_remembered = 2 * most_calls_ahead;
constexpr std::uint32_t probe_label = std::numeric_limits<std::uint32_t>::max();

}  // namespace

/// Its children carry the steps that are too large for a frame. Only the first of a group's queue is ever resumed.
class GroupCollectives::Collective final : public Op, public ListNode<Collective> {
public:
    Collective(GroupCollectives& group, CollectiveArgs arguments, std::uint64_t number) noexcept
        : args(std::move(arguments)), group_(group), number_(number) {}

    [[nodiscard]] bool is_quiescence() const noexcept { return args.kind >= CollectiveKind::quiesce; }
    [[nodiscard]] std::string name() const {
        return concat(detail::describe(signature_of(args)), " (collective ", number_, ')');
    }

    [[nodiscard]] std::string describe() const override {
        return concat(name(), " at ", name_of(group_.peer_of(group_.members_->own).id));
    }
    void explain(Explanation& explanation) const override {
        if (is_current()) group_.explain(*this, explanation);
    }
    void resume() override { group_.advance(); }

    // One that is still queued breaks the group when its turn comes, so that those before it can go on.
    void on_abort(const Status& status) override {
        breaks_group = true;
        if (is_current()) group_.abort({.call = group_.call_, .and_later = 1}, status);
    }

    // The member that declined or withdrew has failed the call. It says why in a record that this one has overtaken.
    Status on_refusal(const Status& /*reason*/) override {
        return detail::failure(Code::peer_failed, name(), " has failed at another member");
    }

    CollectiveArgs args;
    bool breaks_group = false;

private:
    [[nodiscard]] bool is_current() const noexcept { return &group_.current() == this; }

    GroupCollectives& group_;
    std::uint64_t number_;
};

GroupCollectives::GroupCollectives(const IdleTotals& idle_totals, std::shared_ptr<const RankMap> members,
                                   PeerTable& peers, Ops& ops, ErrorQueue& errors, Control& control,
                                   Rendezvous& rendezvous)
    : idle_totals_(idle_totals),
      members_(std::move(members)),
      peers_(peers),
      ops_(ops),
      errors_(errors),
      control_(control),
      rendezvous_(rendezvous),
      aborts_(peers, control, *members_) {}

GroupCollectives::Collective& GroupCollectives::current() const noexcept {
    return queue_.front();
}

bool GroupCollectives::is_busy() const noexcept {
    return is_running() && !current().is_quiescence() && expected_.empty() && current().children.empty();
}

// Running a call -----------------------------------------------------------------------------------------------------

Status GroupCollectives::post(CollectiveArgs args, const Post& call) {
    if (const Status* const failure = aborts_.find(call_); failure != nullptr && is_broken()) return *failure;
    auto& collective = ops_.start<Collective>(call.spec(nullptr, Scope::none), *this, std::move(args), ++posted_);
    queue_.push_back(collective);
    if (&current() != &collective) return Code::pending;
    collective.is_quiescence() ? ops_.watch(collective) : advance();
    return Code::pending;
}

void GroupCollectives::advance() {
    while (is_running()) {
        Collective& collective = current();
        if (!has_begun_ && !begin(collective)) break;
        if (collective.failed()) abort({.call = call_}, collective.failure);
        const std::vector<Step>& steps = schedule_.steps;
        while (next_step_ < steps.size() && !collective.failed() && take_step(collective, steps[next_step_])) {
            ++next_step_;
        }
        if (!end_round(collective)) break;
    }
    if (is_running()) ops_.watch(current());
}

bool GroupCollectives::begin(Collective& collective) {
    if (collective.breaks_group) abort({.call = call_, .and_later = 1}, collective.failure);
    if (const Status* const failure = aborts_.find(call_)) collective.fail(*failure);
    CollectiveArgs& args = collective.args;
    if (collective.is_quiescence() && !collective.failed()) {
        const std::optional<Totals> idle = idle_totals_();
        if (!idle) return false;
        totals_ = *idle;
        args.reduction = {Reduce::sum, Number::of<std::uint64_t>()};
        args.input = args.output = std::as_writable_bytes(std::span(totals_));
    }
    const Signature signature = signature_of(args);
    if (history_.size() < calls_remembered) history_.emplace_back();
    history_[call_ % calls_remembered] = signature;
    has_begun_ = true;
    if (!collective.failed()) schedule_.build(args, members_->own, members_->size, call_);

    for (auto early = early_.lower_bound({call_, 0, 0}); early != early_.end() && std::get<0>(early->first) == call_;) {
        if (early->second.signature != signature) {
            on_mismatch(call_, signature, Signature(early->second.signature));
            break;
        }
        early = early->second.kind == wire::coll::probe ? early_.erase(early) : std::next(early);
    }
    return true;
}

// False if the step must wait.
bool GroupCollectives::take_step(Collective& collective, const Step& step) {
    switch (step.kind) {
        case Step::Kind::send: send(collective, step); break;
        case Step::Kind::receive: receive(collective, step); break;
        case Step::Kind::wait: return expected_.empty() && collective.children.empty();
        case Step::Kind::combine: {
            // Both members of a pair give the operands in the same order, and so get the same bits.
            const bool ours_first = members_->own < step.member;
            collective.args.reduction.apply(step.into, ours_first ? step.into.data() : step.from.data(),
                                            ours_first ? step.from.data() : step.into.data());
            break;
        }
        case Step::Kind::copy:
            if (!step.from.empty()) std::memmove(step.into.data(), step.from.data(), step.from.size());
    }
    return true;
}

void GroupCollectives::send(Collective& collective, const Step& step) {
    PeerState& peer = peer_of(step.member);
    const StepHeader header{call_, members_->id_at(peer.index), step.label, *signature_of_call(call_)};
    const std::uint32_t flags =
        wire::ControlFlags::awaited | (collective.is_quiescence() ? 0 : wire::ControlFlags::counted);
    const Use use = collective.args.kind == CollectiveKind::alltoall ? Use::alltoall : Use::collective;
    peer.liveness.needed = true;
    sent_to_.push_back(&peer);
    if (select_protocol(peer.path, {use, step.from.size()}) == Protocol::eager) {
        control_.post(peer, wire::coll::step, header, flags, step.from);
    } else {
        auto& source =
            ops_.start<Source>({.peer = &peer, .parent = &collective, .buffer = TypedBuffer::to_read(step.from)});
        control_.post(peer, wire::coll::step_rts, header, flags, wire::bytes_of(rendezvous_.expose(source, use)));
    }
    control_.push(peer);
}

void GroupCollectives::receive(Collective& collective, const Step& step) {
    if (const auto node = early_.extract(StepKey{call_, step.member, step.label})) {
        accept(collective, step, node.mapped().kind, node.mapped().data);
        return;
    }
    expected_.push_back(&step);
    ticks_ = 0;
    peer_of(step.member).liveness.needed = true;
}

void GroupCollectives::accept(Collective& collective, const Step& step, wire::Kind kind, Bytes data) {
    PeerState& peer = peer_of(step.member);
    const bool is_rts = kind == wire::coll::step_rts;
    const Rts rts = is_rts ? wire::load<Rts>(data.data()) : Rts{.size = data.size()};
    if (is_rts) sent_to_.push_back(&peer);  // its FIN
    if (rts.size != step.into.size()) {
        // The sizes of an alltoall are not in its signature. The mistake may be this member's, so only it fails.
        wrong_size_ = failure(Code::wrong_size, name_of(peer.id), " sent ", rts.size,
                              " bytes in a collective, and this member's buffer for them has ", step.into.size());
        if (is_rts) rendezvous_.send_fin(peer, rts.source, {}, wire::ControlFlags::awaited);
    } else if (is_rts) {
        rendezvous_.receive(collective, peer, rts, TypedBuffer::to_write(step.into), wire::ControlFlags::awaited);
    } else {
        copy_at(TypedBuffer::to_write(step.into), 0, data);
    }
}

// False if the call must wait. Otherwise it has ended, or is a quiescence that needs another round.
bool GroupCollectives::end_round(Collective& collective) {
    if ((next_step_ < schedule_.steps.size() && !collective.failed()) || !collective.children.empty()) return false;
    // The caller may go on to block outside weft, so the steps that others wait for must have left.
    std::erase_if(sent_to_,
                  [&](const PeerState* peer) { return collective.failed() || Control::awaited_have_left(*peer); });
    if (!sent_to_.empty()) return false;

    schedule_.clear();
    next_step_ = 0;
    has_begun_ = false;
    ++call_;
    if (call_ > calls_remembered) aborts_.forget_before(call_ - calls_remembered);
    if (collective.is_quiescence() && !collective.failed() &&
        (std::exchange(previous_totals_, totals_) != totals_ || totals_[0] != totals_[1])) {
        return true;
    }
    previous_totals_.reset();
    if (collective.args.kind == CollectiveKind::close && !collective.args.more_follow && !collective.failed()) {
        aborts_.break_from(call_, failure(Code::cancelled, "the runtime was closed before a collective had begun"));
    }
    ops_.finish(collective, std::exchange(wrong_size_, {}));
    return true;
}

// Steps from other members -------------------------------------------------------------------------------------------

const Signature* GroupCollectives::signature_of_call(std::uint64_t call) const noexcept {
    const std::uint64_t begun = call_ + (has_begun_ ? 1 : 0);
    return call < begun && begun - call <= calls_remembered ? &history_[call % calls_remembered] : nullptr;
}

bool GroupCollectives::on_step(PeerState& peer, wire::Kind kind, const StepHeader& header, Bytes data) {
    const std::optional<std::uint32_t> member = members_->index_of(peer.index);
    if (!member) return false;
    const Signature* const ours = signature_of_call(header.call);
    if (ours != nullptr && *ours != header.signature && aborts_.find(header.call) == nullptr) {
        on_mismatch(header.call, *ours, header.signature);
    }
    if (aborts_.find(header.call) != nullptr || header.call < call_) {
        decline(peer, header.call, kind, data);
        return true;
    }
    if (kind == wire::coll::probe && ours != nullptr) return true;

    const auto expected = std::ranges::find_if(expected_, [&](const Step* step) {
        return header.call == call_ && step->member == *member && step->label == header.label;
    });
    if (expected != expected_.end() && !current().failed()) {
        const Step& step = **expected;
        expected_.erase(expected);
        accept(current(), step, kind, data);
        return true;
    }
    // Besides a step and a probe from each member, a reduction has one step for each child in each call ahead.
    constexpr std::size_t most_from_calls_ahead = 32 * calls_remembered;
    const StepKey key{header.call, *member, kind == wire::coll::probe ? probe_label : header.label};
    if (early_.size() >= 2 * std::size_t{members_->size} + most_from_calls_ahead) return false;
    return early_.try_emplace(key, EarlyStep{kind, header.signature, {data.begin(), data.end()}}).second ||
           kind == wire::coll::probe;
}

// The abort goes first, so that the sender usually learns the true reason before it gets the FIN.
void GroupCollectives::decline(PeerState& peer, std::uint64_t call, wire::Kind kind, Bytes data) {
    if (kind != wire::coll::step && aborts_.find(call) != nullptr) aborts_.tell(peer, call);
    if (kind == wire::coll::step_rts) rendezvous_.send_fin(peer, wire::load<Rts>(data.data()).source, Code::rejected);
}

void GroupCollectives::on_mismatch(std::uint64_t call, const Signature& ours, const Signature& theirs) {
    const Status status = failure(Code::invalid_argument, "the workers disagree on a collective call: one called ",
                                  describe(ours), ", and another ", describe(theirs));
    if (call < call_) errors_.report(status);  // this member's call has ended, and the other's may have too
    abort({.call = call}, status);
}

void GroupCollectives::abort(const wire::coll::Abort& abort, const Status& status) {
    if (abort.and_later == 0 && abort.call + calls_remembered < call_) return;
    aborts_.spread(abort, status);
    for (auto early = early_.begin(); early != early_.end();) {
        const auto [call, member, label] = early->first;
        const bool has_failed = aborts_.find(call) != nullptr;
        if (has_failed) decline(peer_of(member), call, early->second.kind, early->second.data);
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
    early_.empty() ? aborts_.break_from(call_, status) : abort({.call = call_, .and_later = 1}, status);
}

// Only the job's group has quiescence, so in any other each post has one number.
void GroupCollectives::abandon() {
    abort({.call = posted_, .and_later = 1},
          failure(Code::peer_failed, name_of(peer_of(members_->own).id),
                  " is closing after a failure in the job, and makes no more collective calls"));
}

void GroupCollectives::on_tick() {
    if (!needs_tick() || ++ticks_ != ticks_before_probe) return;
    for (const Step* const step : expected_) {
        PeerState& peer = peer_of(step->member);
        control_.post(peer, wire::coll::probe,
                      StepHeader{call_, members_->id_at(peer.index), probe_label, *signature_of_call(call_)});
    }
}

void GroupCollectives::explain(const Collective& collective, Explanation& explanation) const {
    const std::string what = collective.name();
    if (!has_begun_) explanation.note(what, ": this worker still has work to finish");
    for (const Step* const step : expected_) {
        const PeerState& peer = peer_of(step->member);
        explanation.wait_on(peer, what, ": no word from ", name_of(peer.id));
    }
    for (const Op& child : collective.children) {
        explanation.wait_on(*child.peer, what, ": data is on its way to or from ", name_of(child.peer->id));
    }
    if (has_begun_ && previous_totals_ && (*previous_totals_)[0] != (*previous_totals_)[1]) {
        explanation.note(what, ": the job has sent more than it has handled");
    }
}

}  // namespace weft::detail
