// How `GroupCollectives` takes the steps of a schedule, and what it does with those of the other members.

#include "engine/coll/collective.hpp"

#include <algorithm>
#include <cstring>

namespace weft::detail {

using wire::coll::StepHeader;

// A member that only sends, such as the root of a broadcast, needs no operation if each of its steps gets a frame.
bool GroupCollectives::send_at_once(const CollectiveArgs& args) {
    if (!common_.has_helper || synchronises(args.kind)) return false;
    const Signature signature = signature_of(args);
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

TypedBuffer GroupCollectives::typed(const Collective& collective, Bytes buffer) const {
    return ops_.typed(buffer, nullptr, collective.args.is_on_device ? MemoryType::unknown : MemoryType::host);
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
    control_.post_now(peer, wire::coll::step_rts, header, flags, wire::bytes_of(rendezvous_.expose(source)));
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
    if (is_rts) rendezvous_.send_fin(peer, rts.source_op, {}, wire::ControlFlags::awaited);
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
    if (kind == wire::coll::step_rts)
        rendezvous_.send_fin(peer, wire::load<Rts>(data.data()).source_op, Code::rejected);
}

}  // namespace weft::detail
