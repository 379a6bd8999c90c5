#include "engine/coll/group_collectives.hpp"

#include "base/runs.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

namespace weft::detail {
namespace {

using wire::coll::StepHeader;

// Members are at most `most_calls_ahead` apart. Twice that also covers their records that are still on the way.
constexpr std::uint64_t calls_remembered = 2 * most_calls_ahead;
constexpr std::uint32_t probe_label = std::numeric_limits<std::uint32_t>::max();

// The sizes of an alltoall are not in its signature. The mistake may be this member's, so only it fails.
Status wrong_size(const PeerState& sender, std::size_t sent, std::size_t room) {
    return failure(Code::wrong_size, name_of(sender.id), " sent ", sent,
                   " bytes in a collective, and this member's buffer for them has ", room);
}

GroupLayout layout_of(const RankMap& group, std::uint32_t workers_per_host) {
    const auto host_of = [&](std::uint32_t member) { return group.member(member) / workers_per_host; };
    return {group.own, group.size, group.id == 0 ? workers_per_host : uniform_block_length(group.size, host_of)};
}

}  // namespace

/// Its children carry the steps that are too large for a frame. Only the first of a group's queue is ever resumed.
class GroupCollectives::Collective final : public Op, public ListNode<Collective> {
public:
    Collective(GroupCollectives& group, CollectiveArgs&& arguments, std::uint64_t number) noexcept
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
    void on_child_end() override {
        if (children.empty()) group_.ops_.schedule(*this);
    }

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

GroupCollectives::Collective& GroupCollectives::current() const noexcept {
    return queue_.front();
}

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

// A member that only sends, such as the root of a broadcast, needs no operation if each of its steps gets a frame.
bool GroupCollectives::send_at_once(const CollectiveArgs& args) {
    const Signature signature = signature_of(args);
    if (!common_.has_helper || synchronises(args.kind)) return false;
    schedule_.build(args, layout_, call_);
    std::span<const Step> steps = schedule_.steps;
    for (; !steps.empty() && (steps[0].kind == Step::Kind::send || steps[0].kind == Step::Kind::wait);
         steps = steps.subspan(1)) {
        if (steps[0].kind == Step::Kind::wait) continue;
        if (!try_send(steps[0], signature)) return false;
        ++sent_at_once_;
    }
    if (std::ranges::any_of(
            steps, [](const Step& step) { return step.kind != Step::Kind::copy && step.kind != Step::Kind::wait; }))
        return false;
    for (const Step& step : steps) {
        if (step.kind == Step::Kind::copy) std::memmove(step.into.data(), step.from.data(), step.from.size());
    }
    note_signature(signature);
    schedule_.end();
    return true;
}

inline bool GroupCollectives::try_send(const Step& step, const Signature& signature) {
    PeerState& peer = peer_of(step.member);
    const StepHeader header{call_, members_->id_at(peer.index), step.label, signature};
    const ProtocolQuery query{.use = Use::collective, .size = step.from.size(), .most_waiting = schedule_.most_waiting};
    peer.liveness.needed = true;
    const bool is_pipelined = peer.path.local && step.from.size() > Path::least_local_fragment;
    return peer.link.contacted && !is_pipelined && select_protocol(peer.path, query) == Protocol::eager &&
           wire::record_size(sizeof(header) + step.from.size()) <= peer.path.body_limit &&
           control_.try_send(peer, wire::coll::step, header, wire::ControlFlags::counted, step.from);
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

TypedBuffer GroupCollectives::typed(const Collective& collective, Bytes buffer) const {
    return ops_.typed(buffer, nullptr, collective.args.is_on_device ? MemoryType::unknown : MemoryType::host);
}

void GroupCollectives::build_schedule(const CollectiveArgs& args) {
    schedule_.build(args, layout_, call_);
    steps_ = schedule_.steps;
}

void GroupCollectives::note_signature(const Signature& signature) {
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

// False if the step must wait.
bool GroupCollectives::take_step(Collective& collective, const Step& step) {
    switch (step.kind) {
        case Step::Kind::send: return send(collective, step);
        case Step::Kind::receive: receive(collective, step); break;
        case Step::Kind::wait: return expected_.empty() && collective.children.empty();
        case Step::Kind::combine: {
            // Both members of a pair give the operands in the same order, and so get the same bits.
            const bool ours_first = members_->own < step.member;
            collective.args.reduction.apply(step.into, ours_first ? step.own : step.from.data(),
                                            ours_first ? step.from.data() : step.own);
            break;
        }
        case Step::Kind::copy:
            if (collective.args.is_on_device) {
                collective.fail(ops_.devices().copy(step.into.data(), step.from));
            } else {
                std::memmove(step.into.data(), step.from.data(), step.from.size());
            }
    }
    return true;
}

bool GroupCollectives::send(Collective& collective, const Step& step) {
    if (sent_at_once_ != 0) {
        --sent_at_once_;
        return true;
    }
    PeerState& peer = peer_of(step.member);
    const StepHeader header{call_, members_->id_at(peer.index), step.label, history_[call_ % calls_remembered]};
    // A helper sends what the provider still holds. Without waiting for that, a small step can be injected.
    const bool is_awaited =
        !common_.has_helper || !peer.link.contacted || collective.args.kind == CollectiveKind::close;
    const std::uint32_t flags =
        (is_awaited ? wire::ControlFlags::awaited : 0) | (collective.is_quiescence() ? 0 : wire::ControlFlags::counted);
    peer.liveness.needed = true;
    if (is_awaited && !sent_) sent_to_.push_back(&peer);
    const TypedBuffer from = typed(collective, step.from);
    if (from.size <= small_step && from.kind == MemoryKind::host) {
        if (control_.try_send(peer, wire::coll::step, header, flags, step.from)) return true;
        // If the call ended now, the step could stay queued until the helper's next turn.
        control_.post(peer, wire::coll::step, header, flags | wire::ControlFlags::awaited, step.from);
        control_.push(peer);
        if (!is_awaited) sent_to_.push_back(&peer);
        return true;
    }
    const ProtocolQuery query{
        .use = Use::collective, .size = from.size, .memory = from.kind, .most_waiting = schedule_.most_waiting};
    if (select_protocol(peer.path, query) <= Protocol::eager_fragments)
        return send_fragments(peer, header, flags, step.from);

    auto& source = ops_.start<Source>({.peer = &peer, .parent = &collective, .buffer = from});
    control_.post_now(peer, wire::coll::step_rts, header, flags,
                      wire::bytes_of(rendezvous_.expose(source, Use::rendezvous)));
    return true;
}

bool GroupCollectives::send_fragments(PeerState& peer, const StepHeader& header, std::uint32_t flags, Bytes data) {
    using wire::coll::FragmentHeader;
    const std::size_t largest = peer.path.body_limit - wire::record_header_size - sizeof(FragmentHeader);
    // A root may not have polled for many calls. A turn gives its frames back, so only then does it take any others.
    const Control::Stream stream{wire::coll::step_fragment,
                                 flags,
                                 sizeof(FragmentHeader),
                                 peer.path.fragment_size(data.size(), largest, peer.link.bulk_frames != 0),
                                 data.size(),
                                 sent_.has_value()};
    sent_ = control_.send_stream(peer, stream, sent_.value_or(0),
                                 [&](std::byte* item, std::size_t offset, std::size_t size) {
                                     wire::store(item, FragmentHeader{header, static_cast<std::uint32_t>(offset),
                                                                      static_cast<std::uint32_t>(data.size())});
                                     std::memcpy(item + sizeof(FragmentHeader), &data[offset], size);
                                 });
    if (sent_ == data.size()) sent_.reset();
    return !sent_;
}

void GroupCollectives::receive(Collective& collective, const Step& step) {
    std::size_t arrived = 0;
    if (const auto early = early_.entries.find({call_, step.member, step.label}); early != early_.entries.end()) {
        const EarlySteps::Entry& entry = early->second;
        accept(collective, step, {.kind = entry.kind, .header = {}, .data = entry.data(), .size = entry.size});
        arrived = entry.arrived;
        const bool is_whole = arrived == entry.size;
        early_.erase(early);
        if (is_whole) return;
    }
    expected_.push_back({&step, arrived});
    ticks_ = 0;
    peer_of(step.member).liveness.needed = true;
}

void GroupCollectives::accept(Collective& collective, const Step& step, const StepArrival& arrival) {
    const bool is_rts = arrival.kind == wire::coll::step_rts;
    if (!is_rts && arrival.size == step.into.size()) [[likely]] {
        ops_.write(collective, typed(collective, step.into), arrival.offset, arrival.data);
        if (collective.failed()) ops_.schedule(collective);
        return;
    }
    PeerState& peer = peer_of(step.member);
    const Rts rts = is_rts ? wire::load<Rts>(arrival.data.data()) : Rts{.size = arrival.size};
    if (is_rts) sent_to_.push_back(&peer);  // its FIN
    if (rts.size == step.into.size()) {
        rendezvous_.receive(collective, peer, rts, typed(collective, step.into), wire::ControlFlags::awaited);
        return;
    }
    wrong_size_ = wrong_size(peer, rts.size, step.into.size());
    if (is_rts) rendezvous_.send_fin(peer, rts.source, {}, wire::ControlFlags::awaited);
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

// Steps from other members -------------------------------------------------------------------------------------------

const Signature* GroupCollectives::signature_of_call(std::uint64_t call) const noexcept {
    const std::uint64_t begun = call_ + (has_begun_ ? 1 : 0);
    return call < begun && begun - call <= calls_remembered ? &history_[call % calls_remembered] : nullptr;
}

bool GroupCollectives::on_step(PeerState& peer, const StepArrival& arrival) {
    const StepHeader& header = arrival.header;
    const wire::Kind kind = arrival.kind;
    const std::optional<std::uint32_t> member = members_->index_of(peer.index);
    if (!member) return false;
    const Signature* const ours = signature_of_call(header.call);
    if (ours != nullptr && *ours != header.signature && aborts_.find(header.call) == nullptr) {
        on_mismatch(header.call, *ours, header.signature);
    }
    if (aborts_.find(header.call) != nullptr || header.call < call_) {
        decline(peer, header.call, kind, arrival.data);
        return true;
    }
    // A probe is kept until its call ends, so that its sender hears of a failure directly.

    const auto expected = std::ranges::find_if(expected_, [&](const Expected& each) {
        return header.call == call_ && each.step->member == *member && each.step->label == header.label;
    });
    if (expected != expected_.end() && !current().failed()) {
        accept(current(), *expected->step, arrival);
        expected->arrived += arrival.data.size();
        if (expected->arrived >= arrival.size) expected_.erase(expected);
        if (expected_.empty()) advance();
        return true;
    }
    // Besides a step and a probe from each member, a reduction has one step for each child in each call ahead.
    constexpr std::size_t most_from_calls_ahead = 32 * calls_remembered;
    const EarlySteps::Key key{header.call, *member, kind == wire::coll::probe ? probe_label : header.label};
    if (early_.entries.size() >= 2 * std::size_t{members_->size} + most_from_calls_ahead) return false;
    return early_.add(key, arrival);
}

// The abort goes first, so that the sender usually learns the true reason before it gets the FIN.
void GroupCollectives::decline(PeerState& peer, std::uint64_t call, wire::Kind kind, Bytes data) {
    if (kind >= wire::coll::step_rts && aborts_.find(call) != nullptr) aborts_.tell(peer, call);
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
