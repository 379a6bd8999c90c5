#include "engine/tag/receives.hpp"
#include "base/layouts.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>
#include <vector>

namespace weft::detail {

/// A posted receive. Its `peer` is the source that it names, and null if it takes any.
class TagReceives::Receive final : public Op, public PostedEntry {
public:
    Receive(TagReceives& owner, Envelope* for_envelope) noexcept : envelope(for_envelope), owner_(owner) {}

    [[nodiscard]] std::string describe() const override {
        if (is_matched) return "a message is lost: the receive that was fetching it";
        const std::string source = peer != nullptr ? name_of(peer->id) : "any rank";
        if (pattern.ignore == Pattern::any_tag) return "a receive for any tag from " + source;
        const std::string mask = pattern.ignore != 0 ? concat(" (ignoring 0x", std::hex, pattern.ignore, ')') : "";
        return concat("a receive for tag ", pattern.tag, mask, " from ", source);
    }

    void explain(Explanation& explanation) const override {
        if (is_matched) return;
        peer != nullptr ? explanation.wait_on(*peer, describe(), " is unmatched")
                        : explanation.note(describe(), " is unmatched");
    }

    // Only a deadline, or the end of the buffer's region, is worth the loss of a message that has matched.
    [[nodiscard]] bool can_abort(Code why) const noexcept override {
        return !is_matched || why == Code::timed_out || !buffer.has_memory();
    }

    void on_abort(const Status& status) override { owner_.ops_.finish(*this, status); }

    void on_end() override {
        if (is_posted) owner_.set_posted(*this, false);
        if (indirect && !failed() && !indirect->packed.empty()) {
            fail(owner_.ops_.devices().unpack(indirect->layout, Bytes(indirect->packed).first(indirect->size),
                                              indirect->memory));
        }
        fail(truncation);
    }

    /// For a receive with a layout or an event, or on a device. Its message arrives in `packed`, unless it is large and
    /// there is no layout.
    struct Indirect {
        Layout layout;
        std::span<std::byte> memory;
        DeviceEvent after = nullptr;
        bool is_strided = false;
        std::vector<std::byte> packed = {};
        std::size_t size = 0;  // that it has filled
    };

    std::unique_ptr<Indirect> indirect;
    Envelope* envelope;
    Status truncation;  // kept apart, since a failure would stop the fetching of what fits
    bool is_posted = false;
    bool is_matched = false;
    std::uint8_t ticks_abandoned = 0;

private:
    TagReceives& owner_;
};

TagReceives::TagReceives(PeerTable& peers, const Groups& groups, Ops& ops, ErrorQueue& errors, Control& control,
                         Rendezvous& rendezvous, Statistics& statistics, std::size_t budget)
    : grants(peers, errors, control, unexpected_, statistics, budget),
      peers_(peers),
      groups_(groups),
      ops_(ops),
      errors_(errors),
      control_(control),
      rendezvous_(rendezvous),
      statistics_(statistics),
      unexpected_(matcher_, statistics) {}

// For the program ----------------------------------------------------------------------------------------------------

namespace {

Status group_is_gone() {
    return failure(Code::unmatched, "its group has been destroyed or shrunk");
}

Status closed_first() {
    return failure(Code::unmatched, "it closed without receiving it");
}

Pattern pattern_from(const PeerState* source, const RankMap& group, const Match& match) noexcept {
    return {match.tag.value & ~match.ignore, match.ignore, source != nullptr ? source->index : Pattern::any_source,
            group.id};
}

}  // namespace

Pattern TagReceives::pattern_of(const RankMap& group, const Match& match) {
    const PeerState* const source = match.source ? peers_.find(group, *match.source) : nullptr;
    if (match.source && source == nullptr) peers_.not_found(*match.source).throw_if_failed();
    return pattern_from(source, group, match);
}

TagReceives::Receive& TagReceives::start(PeerState* source, std::span<std::byte> buffer, const ReceiveOptions& options,
                                         const Post& call) {
    peers_.check_open(call.origin).throw_if_failed();
    if (!call.is_followed()) Notifier::missing("a receive").throw_if_failed();
    Notifier::check(call.completion).throw_if_failed();
    ops_.check_region(options.region, buffer).throw_if_failed();
    OpSpec spec = call.spec(source, Scope::none);
    spec.buffer = ops_.typed(buffer, RegionAccess::state_of(options.region), options.memory);
    std::unique_ptr<Receive::Indirect> indirect;
    if (options.layout != nullptr || options.after != nullptr || spec.buffer.is_on_device()) {
        ops_.devices().query(options.after).throw_if_failed();
        indirect = std::make_unique<Receive::Indirect>(Receive::Indirect{{buffer.size()}, buffer, options.after});
    }
    if (options.layout != nullptr) {
        check_layout(*options.layout, buffer.size(), true).throw_if_failed();
        indirect->layout = *options.layout;
        indirect->is_strided = true;
        indirect->packed.resize(size_of(*options.layout));
        spec.buffer = TypedBuffer::to_write(indirect->packed, spec.buffer.region);  // to keep that region open
    }
    auto& receive = ops_.start<Receive>(spec, *this, options.envelope);
    receive.indirect = std::move(indirect);
    return receive;
}

[[gnu::always_inline]] inline void TagReceives::set_posted(Receive& receive, bool is_posted) {
    receive.is_posted = is_posted;
    is_posted ? matcher_.add(receive) : matcher_.remove(receive);
    grants.count_posted(receive.peer, is_posted);
}

Ticket TagReceives::post(const RankMap& group, const Match& match, std::span<std::byte> buffer,
                         const ReceiveOptions& options, const Post& call) {
    const Pattern pattern = pattern_of(group, match);
    auto* const message = static_cast<Unexpected*>(matcher_.message_for(pattern));
    PeerState* const source = message == nullptr && match.source ? &peers_.at(pattern.source) : nullptr;
    if (source != nullptr) source->failure.throw_if_failed();
    Receive& receive = start(source, buffer, options, call);
    const Ticket ticket{receive.id};
    if (message != nullptr) {
        deliver(receive, *message);
    } else {
        receive.pattern = pattern;
        set_posted(receive, true);
    }
    return ticket;
}

[[gnu::flatten]] Ticket TagReceives::post_plain(const RankMap& group, const Match& match, std::span<std::byte> buffer,
                                                Envelope* envelope, const Request& request) {
    PeerState* const source = match.source ? peers_.find(group, *match.source) : nullptr;
    if (match.source ? !peers_.is_open(source) : peers_.stage != Stage::open) return {};
    const Pattern pattern = pattern_from(source, group, match);
    if (matcher_.message_for(pattern) != nullptr) return {};
    auto& receive = ops_.start_plain<Receive>(source, buffer, request, *this, envelope);
    receive.pattern = pattern;
    set_posted(receive, true);
    return {receive.id};
}

void TagReceives::post(const RankMap& group, const Claim& claim, std::span<std::byte> buffer,
                       const ReceiveOptions& options, const Post& call) {
    Unexpected& message = claimed(group, claim);
    deliver(start(nullptr, buffer, options, call), message);
}

bool TagReceives::cancel(Ticket ticket) {
    auto* const receive = ops_.find<Receive>(ticket.id);
    return receive != nullptr && ops_.abort(*receive, Code::cancelled);
}

// A dynamic peer is forgotten once it has left and none of its messages is kept.
Unexpected* TagReceives::find_unexpected(const RankMap& group, const Match& match) {
    if (match.source && match.source->is_connection() && peers_.find(*match.source) == nullptr) return nullptr;
    auto* const message = static_cast<Unexpected*>(matcher_.message_for(pattern_of(group, match)));
    if (message == nullptr) grants.count_vain_probe();
    return message;
}

std::optional<Envelope> TagReceives::peek(const RankMap& group, const Match& match) {
    const Unexpected* const message = find_unexpected(group, match);
    return message != nullptr ? std::optional(message->arrival.envelope()) : std::nullopt;
}

std::optional<Claim> TagReceives::claim(const RankMap& group, const Match& match) {
    Unexpected* const message = find_unexpected(group, match);
    if (message == nullptr) return std::nullopt;
    unexpected_.claim(*message);
    Claim claim;
    claim.envelope = message->arrival.envelope();
    claim.id_ = message->id;
    return claim;
}

Unexpected& TagReceives::claimed(const RankMap& group, const Claim& claim) {
    Unexpected* const message = unexpected_.find(claim.id_);
    if (message == nullptr || !message->is_claimed || message->pattern.group != group.id) {
        fail(Code::invalid_argument, "the claim has been used already, or is not this group's");
    }
    return *message;
}

void TagReceives::discard(const RankMap& group, const Claim& claim) {
    drop(claimed(group, claim), {});
    control_.push();  // its sender may be waiting for FIN
}

// From peers ---------------------------------------------------------------------------------------------------------

bool TagReceives::on_arrival(const TagArrival& arrival, std::uint32_t group, Bytes data) {
    PeerState& peer = *arrival.peer;
    auto& tags = peer.state<PeerTags>();
    if (tags.fragmented.arrived != tags.fragmented.size || (peer.is_dynamic() && group != 0) ||
        !tags.receive_credit.admit(arrival.cost())) {
        return false;
    }
    const bool is_fragmented = !arrival.is_rendezvous && data.size() < arrival.size;
    if (is_fragmented) tags.fragmented = {.size = arrival.size, .arrived = data.size()};

    const Pattern pattern{arrival.header.tag, 0, peer.index, static_cast<GroupId>(group)};
    if (!groups_.exists(group)) [[unlikely]] {
        if (!groups_.was_revoked(group)) {
            errors_.report(failure(Code::unmatched, "dropped a message with tag ", arrival.header.tag, " from ",
                                   name_of(peer.id), ": its group has been destroyed"));
        }
        drop(arrival, data, group_is_gone());
    } else if (auto* const receive = static_cast<Receive*>(matcher_.receive_for(pattern))) {
        set_posted(*receive, false);
        deliver(*receive, arrival, data);
    } else if (peers_.stage == Stage::closing && grants.is_over_budget()) {
        ++dropped_;
        drop(arrival, data, closed_first());
    } else {
        const Unexpected& message = unexpected_.add(pattern, arrival, data);
        if (is_fragmented) tags.fragmented.unexpected = message.id;
    }
    return true;
}

[[gnu::flatten]] bool TagReceives::on_short(PeerState& peer, const wire::tag::Header& header, std::uint32_t group,
                                            Bytes payload, ArrivalTime time) {
    auto* const tags = peer.find_state<PeerTags>();
    if (tags == nullptr || tags->fragmented.arrived != tags->fragmented.size ||
        group > (peer.is_dynamic() ? 0 : Groups::most))
        return false;
    auto* const receive =
        static_cast<Receive*>(matcher_.receive_for({header.tag, 0, peer.index, static_cast<GroupId>(group)}));
    const TagArrival arrival{&peer, header, payload.size(), time};
    if (receive == nullptr || !receive->is_plain || payload.size() > receive->buffer.size ||
        !tags->receive_credit.admit(arrival.cost()))
        return false;
    set_posted(*receive, false);
    if (payload.size() == sizeof(std::uint64_t)) {
        std::memcpy(receive->buffer.data, payload.data(), sizeof(std::uint64_t));
    } else {
        copy_at(receive->buffer, 0, payload);
    }
    // In place, since the compiler would build it on the stack and stall as it copied that.
    if (receive->envelope != nullptr) new (receive->envelope) Envelope(arrival.envelope());
    ++statistics_.tagged_received;
    statistics_.tagged_bytes_received += payload.size();
    ops_.finish_plain(*receive);
    grants.release(tags->receive_credit, arrival.cost());
    return true;
}

bool TagReceives::on_fragment(PeerState& peer, Bytes data) {
    auto& fragmented = peer.state<PeerTags>().fragmented;
    if (data.empty() || !fits(fragmented.arrived, data.size(), fragmented.size)) return false;
    const std::size_t offset = std::exchange(fragmented.arrived, fragmented.arrived + data.size());
    if (auto* const receive = ops_.find<Receive>(fragmented.receive)) {
        copy_at(receive->buffer, offset, data);
        if (fragmented.arrived == fragmented.size) ops_.finish(*receive);
    } else if (Unexpected* const message = unexpected_.find(fragmented.unexpected)) {
        unexpected_.append(*message, data);
    }
    return true;
}

bool TagReceives::on_withdraw(PeerState& peer, std::uint64_t source) {
    if (Unexpected* const message = unexpected_.find_rts(peer, source)) drop(*message, Code::cancelled);
    return true;
}

// Delivering and dropping --------------------------------------------------------------------------------------------

void TagReceives::deliver(Receive& receive, Unexpected& message) {
    const bool is_rendezvous = message.arrival.is_rendezvous;
    deliver(receive, message.arrival, message.inline_data(), &message.blocks);
    unexpected_.remove(message);
    // The fetching starts now, since the program may compute for a long time before its next turn.
    ops_.resume_ready();
    if (is_rendezvous) control_.push();
}

// `data` and then `more` are what has arrived of the payload, or else `data` is its RTS.
void TagReceives::deliver(Receive& receive, const TagArrival& arrival, Bytes data, const BlockChain* more) {
    PeerState& peer = *arrival.peer;
    const TypedBuffer& buffer = receive.buffer;
    const std::size_t size = std::min(arrival.size, buffer.size);
    receive.is_matched = true;
    ++statistics_.tagged_received;
    statistics_.tagged_bytes_received += size;
    grants.release(arrival.peer->state<PeerTags>().receive_credit, arrival.cost());
    if (receive.envelope != nullptr) *receive.envelope = arrival.envelope();
    if (arrival.size > buffer.size) [[unlikely]] {
        receive.truncation =
            failure(Code::truncated, "a message of ", arrival.size, " bytes with tag ", arrival.header.tag, " from ",
                    name_of(peer.id), " was truncated: its receive has room for ", buffer.size);
    }
    if (arrival.is_rendezvous) {
        fetch(receive, peer, wire::load<Rts>(data.data()), size);
        ops_.finish(receive);  // it ends when its transfer does
        return;
    }

    if (Receive::Indirect* const indirect = receive.indirect.get()) [[unlikely]] {
        indirect->size = size;
        if (!indirect->is_strided) {
            indirect->packed.resize(size);
            receive.buffer = TypedBuffer::to_write(indirect->packed, buffer.region);
        }
        receive.survives_peer = indirect->after != nullptr;
        if (indirect->after != nullptr) ops_.start_after(indirect->after, {.parent = &receive});
    }
    copy_at(buffer, 0, data);
    if (more != nullptr) more->for_each([&](std::size_t at, Bytes block) { copy_at(buffer, data.size() + at, block); });
    if (data.size() + (more != nullptr ? more->size : 0) == arrival.size) {
        ops_.finish(receive);
    } else if (peer.failed()) {
        ops_.finish(receive, peer.failure);
    } else {
        peer.state<PeerTags>().fragmented.receive = receive.id;
    }
}

// A transfer is started even if the receive has failed meanwhile, since it tells the sender.
void TagReceives::fetch(Receive& receive, PeerState& peer, const Rts& rts, std::size_t size) {
    const auto start_transfer = [this, &receive, &peer, rts, size](const Status& status) {
        receive.fail(status);
        TypedBuffer into = receive.buffer.slice(0, size);
        if (receive.indirect && receive.indirect->is_strided) into.region = nullptr;
        rendezvous_.receive(receive, peer, rts, into);
        return status;
    };
    if (receive.indirect) receive.indirect->size = size;
    if (receive.indirect && receive.indirect->after != nullptr) {
        ops_.start_after(receive.indirect->after, {.peer = &peer, .parent = &receive, .scope = Scope::quiesce},
                         start_transfer);
    } else {
        static_cast<void>(start_transfer({}));
    }
}

void TagReceives::drop(const TagArrival& arrival, Bytes data, const Status& for_sender) {
    grants.release(arrival.peer->state<PeerTags>().receive_credit, arrival.cost());
    if (!arrival.is_rendezvous) return;
    rendezvous_.send_fin(*arrival.peer, wire::load<Rts>(data.data()).source_op, for_sender,
                         wire::ControlFlags::awaited);
}

void TagReceives::drop(Unexpected& message, const Status& for_sender) {
    drop(message.arrival, message.inline_data(), for_sender);
    unexpected_.remove(message);
}

// Ending -------------------------------------------------------------------------------------------------------------

// A message that has arrived whole can still be received.
void TagReceives::on_peer_failure(PeerState& peer) {
    auto* const tags = peer.find_state<PeerTags>();
    if (tags == nullptr) return;
    if (tags->fragmented.arrived != tags->fragmented.size) {
        if (auto* const receive = ops_.find<Receive>(tags->fragmented.receive)) ops_.finish(*receive, peer.failure);
        Unexpected* const message = unexpected_.find(tags->fragmented.unexpected);
        if (message != nullptr && !message->is_claimed) drop(*message, {});
    }
    grants.on_peer_failure(*tags);
}

void TagReceives::end_abandoned() {
    ops_.for_each<Receive>([&](Receive& receive) {
        if (!receive.is_posted || receive.peer == nullptr || !receive.peer->shutdown.is_closing) return;
        if (++receive.ticks_abandoned == ticks_for_closing_peer)
            ops_.finish(receive, abandoned_by(*receive.peer, "sending the message that a receive waits for"));
    });
}

void TagReceives::end_revoked(GroupId group, const Status& status) {
    ops_.for_each<Receive>([&](Receive& receive) {
        if (receive.is_posted && receive.pattern.group == group) ops_.finish(receive, status);
    });
}

void TagReceives::drop_unclaimed(GroupId group) {
    unexpected_.for_each([&](Unexpected& message) {
        if (message.pattern.group == group && !message.is_claimed) drop(message, group_is_gone());
    });
}

void TagReceives::on_group_removed(GroupId group) {
    ops_.for_each<Receive>([&](Receive& receive) {
        if (receive.is_posted && receive.pattern.group == group) ops_.abort(receive, Code::cancelled);
    });
    if (const Status status = unexpected_.describe(groups_, group, 0); status.failed()) errors_.report(status);
    unexpected_.for_each([&](Unexpected& message) {
        if (message.pattern.group == group) drop(message, group_is_gone());
    });
}

void TagReceives::drop_rendezvous_from(PeerState& peer) {
    auto* const tags = peer.find_state<PeerTags>();
    for (; tags != nullptr && !tags->unmatched_rts.empty(); ++dropped_) {
        drop(*unexpected_.find(tags->unmatched_rts.begin()->second), closed_first());
    }
}

void TagReceives::drop_all() {
    unexpected_.for_each([&](Unexpected& message) { drop(message, closed_first()); });
}

// A receive that is stuck has often asked for the wrong tag, so this tells what has come from its source.
void TagReceives::explain(Explanation& explanation) {
    struct Waiting {
        std::uint64_t tag = 0;
        std::size_t with_tag = 0;
        std::size_t others = 0;
    };
    std::map<std::pair<GroupId, PeerIndex>, Waiting> by_source;
    unexpected_.for_each([&](const Unexpected& message) {
        const Pattern& pattern = message.pattern;
        for (const PeerIndex source : {pattern.source, Pattern::any_source}) {
            Waiting& waiting = by_source.try_emplace({pattern.group, source}, Waiting{pattern.tag}).first->second;
            ++(waiting.tag == pattern.tag ? waiting.with_tag : waiting.others);
        }
    });
    ops_.for_each<Receive>([&](const Receive& receive) {
        if (!receive.is_posted) return;
        const auto node = by_source.extract({receive.pattern.group, receive.pattern.source});
        if (!node) return;
        const Waiting& waiting = node.mapped();
        explanation.note(count_of(waiting.with_tag, "message"), " with tag ", waiting.tag,
                         waiting.others != 0 ? concat(", and ", waiting.others, " with others,") : "",
                         waiting.with_tag + waiting.others == 1 ? " is" : " are", " waiting from ",
                         receive.peer != nullptr ? name_of(receive.peer->id) : "other ranks");
    });
}

}  // namespace weft::detail
