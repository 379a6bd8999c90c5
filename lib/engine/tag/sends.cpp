#include "engine/tag/sends.hpp"

#include "base/layouts.hpp"
#include "base/quantity.hpp"

#include <utility>
#include <vector>

namespace weft::detail {

/// A message that stays here until its receive has matched.
class TagSends::Send final : public Source {
public:
    Send(TagSends& owner, std::size_t budget_charge, bool is_detached) noexcept
        : owner_(owner), budget_charge_(budget_charge), is_detached_(is_detached) {}

    [[nodiscard]] std::string describe() const override { return concat("a tagged send to ", name_of(peer->id)); }

    void explain(Explanation& explanation) const override {
        const std::string line =
            concat("a payload of ", buffer.size, " bytes has not been taken by ", name_of(peer->id));
        is_detached_ || aborted ? explanation.note(line, ", though its operation has ended")
                                : explanation.wait_on(*peer, line);
    }

    // The receiver answers with FIN, unless a receive has matched the message already.
    void on_abort(const Status& status) override {
        if (std::exchange(withdrawal_, status).failed()) return;
        const wire::tag::Number source{id};
        owner_.post_or_defer(*peer, Item::of(wire::tag::withdraw, 0, source), 0);
    }

    Status on_refusal(const Status& reason) override {
        if (withdrawal_.failed()) return withdrawal_;
        return detail::failure(Code::rejected, name_of(peer->id),
                               " did not receive a tagged message: ", reason.message());
    }

    void on_end() override { owner_.refund_budget(*peer, budget_charge_); }

    unsigned ticks_abandoned = 0;
    GroupId group = 0;  // as the peer knows it

private:
    TagSends& owner_;
    std::size_t budget_charge_;  // in bytes
    bool is_detached_;           // it is a copy, and for the program the send has ended
    Status withdrawal_;
};

/// A few consecutive records that wait for credit, or behind one that does. The first such operation of a peer's moves
/// its records to the outbox as far as credit allows, and no faster than they leave it.
class DeferredSends final : public Op, public ListNode<DeferredSends> {
public:
    /// What a record is charged besides its bytes.
    static constexpr std::size_t overhead = 128;

    explicit DeferredSends(TagSends& owner) noexcept : owner_(owner) {}

    /// A flush waits for the whole operation, so later records must not join it for ever.
    [[nodiscard]] bool is_full() const noexcept { return records_.size() == 16; }

    void add(const Item& item, std::uint64_t cost, OpId departure) {
        Record& record = records_.emplace_back(Record{item.kind, item.subject, item.timed, departure, cost});
        record.bytes.reserve(item.size);
        record.bytes.assign(item.header.begin(), item.header.end());
        for (const Bytes part : item.parts) record.bytes.insert(record.bytes.end(), part.begin(), part.end());
        owner_.charge_budget(*peer, overhead + item.size);
    }

    /// Keeps the callback of the last record's send from running until that record has credit. See `Post::may_chain`.
    void hold_callback(const Post& call) {
        Op& held = owner_.ops_.start<HeldCallback>(call.spec(peer, Scope::none));
        held.has_succeeded = true;
        records_.back().held_callback = held.id;
        owner_.charge_budget(*peer, Ops::footprint);
    }

    void resume() override {
        SendCredit& credit = peer->state<PeerTags>().send_credit;
        for (; next_ < records_.size(); drop_next()) {
            const Record& record = records_[next_];
            if (record.cost > credit.available()) {
                owner_.request_credit(*peer, record.cost);
                return;
            }
            // A flush that waits for this operation need not wait for a later fence, so no record may go behind one.
            if (!Outbox::wants_more(*peer) || peer->outbox.fenced != nullptr) {
                owner_.ops_.retry(*this);
                return;
            }
            credit.spend(record.cost);
            Item item{record.kind, record.subject, record.bytes, {}, record.bytes.size()};
            item.timed = record.timed;
            item.awaited = record.departure != 0;
            owner_.outbox_.post(*peer, item, Origin::internal);
            owner_.departures_.follow_last_frame(record.departure);
        }
        owner_.ops_.finish(*this);
    }

    void explain(Explanation& /*explanation*/) const override {}

    void on_end() override {
        while (next_ < records_.size()) drop_next();
        LinkedList<DeferredSends>::remove(*this);
        owner_.resume_deferred(*peer);
    }

private:
    struct Record {
        wire::Kind kind;
        std::uint32_t subject;
        OpId timed;
        OpId departure;
        std::uint64_t cost;
        std::vector<std::byte> bytes = {};
        OpId held_callback = 0;
    };

    struct HeldCallback final : Op {
        void explain(Explanation& /*explanation*/) const override {}  // the module explains the budget
    };

    void drop_next() {
        Record& record = records_[next_++];
        owner_.refund_budget(*peer, overhead + std::exchange(record.bytes, {}).size() +
                                        (record.held_callback != 0 ? Ops::footprint : 0));
        if (Op* const held = owner_.ops_.find<HeldCallback>(record.held_callback)) owner_.ops_.finish(*held);
    }

    TagSends& owner_;
    std::vector<Record> records_;
    std::size_t next_ = 0;
};

Status TagSends::post(PeerState& peer, GroupId group, Tag tag, Bytes payload, const SendOptions& options,
                      const Post& call) {
    if (Status status = ops_.check_region(options.region, payload); !status.done()) return status;
    if (!options.buffers.empty()) return failure(Code::invalid_argument, "only an active message can have buffers");

    std::vector<std::byte> packed;
    Message message{
        group, {tag.value, wire::Immediate::from(options.immediate)}, payload, RegionAccess::state_of(options.region)};
    const bool is_on_device = ops_.devices().holds(payload, options.memory);
    // A copy from a device takes far longer than a local frame, and the receiver can make its own copy meanwhile.
    if (is_on_device && peer.path.local) Outbox::end_burst(peer);
    if (options.layout != nullptr || options.after != nullptr || is_on_device) {
        if (Status status = prepare(peer, message, options, call, packed); !status.done()) return status;
        payload = message.payload;
    }
    const bool can_be_copied_now = message.after == nullptr && message.memory == MemoryKind::host;
    Status status = can_be_copied_now ? post_by_size(peer, message, call) : post_rendezvous(peer, message, call);
    if (status.accepted()) {
        ++statistics_.tagged_sent;
        statistics_.tagged_bytes_sent += payload.size();
    }
    if (!status.done()) return status;
    const auto& deferred = peer.state<PeerTags>().deferred;
    if (deferred.empty() || !call.may_chain()) return departures_.complete(peer, call);
    deferred.back().hold_callback(call);
    return {};
}

// This decides only between eager and rendezvous. Each end of a rendezvous decides whether it can use RMA.
Status TagSends::post_by_size(PeerState& peer, const Message& message, const Post& call) {
    const std::size_t size = message.payload.size();
    switch (select_protocol(peer.path, {Use::tagged, size})) {
        case Protocol::eager:
            return is_faster_in_fragments(peer, size, call) ? post_fragments(peer, message, call)
                                                            : post_eager(peer, message, call);
        case Protocol::eager_fragments: return post_fragments(peer, message, call);
        default:
            return must_be_eager(peer, size, call) ? post_fragments(peer, message, call)
                                                   : post_rendezvous(peer, message, call);
    }
}

// Packs a payload that cannot be sent from where it is, or arranges for that to be done after its event.
Status TagSends::prepare(PeerState& peer, Message& message, const SendOptions& options, const Post& call,
                         std::vector<std::byte>& packed) {
    Devices& devices = ops_.devices();
    const Bytes given = message.payload;
    const Layout layout = options.layout != nullptr ? *options.layout : Layout{given.size()};
    if (Status status = check_layout(layout, given.size(), false); !status.done()) return status;
    if (options.after != nullptr && !call.is_followed()) return Notifier::missing("a send that waits for an event");
    Status event = devices.query(size_of(layout) != 0 ? options.after : nullptr);
    if (event.failed()) return event;
    if (event.pending()) message.after = options.after;

    if (options.layout == nullptr && given.size() > tagged_copy_limit && call.is_followed()) {
        message.memory = ops_.typed(given, nullptr, options.memory).kind;
        return {};
    }
    if (Status status = check_copy(size_of(layout), call); !status.done()) return status;
    // A send that must wait for room is tried again on every turn, and should not pack so much each time.
    if (size_of(layout) > tagged_copy_limit &&
        !try_admit_rendezvous(peer, retention_of(peer, size_of(layout), true, call).bytes, call))
        return Code::retry;
    packed.resize(size_of(layout));
    message.packed = &packed;
    message.payload = packed;
    if (event.done()) return devices.pack(layout, given, packed);
    message.blocks = {layout, given, message.region};
    return {};
}

Status TagSends::check_copy(std::size_t size, const Post& call) const {
    if (call.is_followed() || size <= tagged_copy_limit || Ops::footprint + size <= budget_.size()) return {};
    return failure(Code::backlog_full, "a tagged payload of ", size,
                   " bytes with no completion must be copied, and WEFT_TAG_BUDGET is ", format_size(budget_.size()),
                   ". Give the send a completion, or raise that.");
}

// It holds only if `post_fragments` would not turn to a rendezvous, for which `flush` does not wait.
bool TagSends::is_faster_in_fragments(PeerState& peer, std::size_t size, const Post& call) const {
    return peer.path.fragment_size(size, size + 1, peer.link.bulk_frames != 0) != size &&
           call.origin == Origin::program && call.timed_frame == 0 && backlog_.admits(peer, call.origin, 2 * size) &&
           has_credit(peer.state<PeerTags>(), tag_overhead + size + peer.their_tag_window / 2);
}

// With no helper, a send that has ended must not depend on its sender, so no copy may wait here for its receive. Such
// a send goes in fragments wherever they fit, and only otherwise waits for its receive.
bool TagSends::must_be_eager(const PeerState& peer, std::size_t size, const Post& call) const noexcept {
    return departures_.waits(call) && size > peer.path.eager_limit() && size <= tagged_copy_limit &&
           tag_overhead + size <= peer.their_tag_window / 2 && backlog_.capped(size) == size;
}

Status TagSends::post_eager(PeerState& peer, const Message& message, const Post& call) {
    auto& tags = peer.state<PeerTags>();
    const std::uint64_t cost = tag_overhead + message.payload.size();
    Item item = Item::of(wire::tag::eager, message.group, message.header, {&message.payload, 1});
    item.awaited = departures_.waits(call);
    if (has_credit(tags, cost)) [[likely]] {
        tags.is_blocked = false;
        if (!outbox_.post(peer, item, call)) return Code::retry;
        tags.send_credit.spend(cost);
        return {};
    }
    if (!try_admit(peer, cost, 0, item.size, call.origin) ||
        !backlog_.has_room(peer, call.origin,
                           Notifier::footprint(call.completion) + (item.awaited ? Ops::footprint : 0))) {
        return Code::retry;
    }
    item.timed = call.timed_frame;
    post_or_defer(peer, item, cost, item.awaited ? departures_.start(peer, call) : 0);
    return item.awaited ? Code::pending : Code::done;
}

// All fragments are accepted together, so no other tagged message of this sender's comes between them.
Status TagSends::post_fragments(PeerState& peer, const Message& message, const Post& call) {
    auto& tags = peer.state<PeerTags>();
    const std::size_t size = message.payload.size();
    const std::uint64_t cost = tag_overhead + size;
    // Fragments leave half of the window to other messages. Past that, the receiver is not matching them, so the sender
    // keeps a copy against its own budget. So does a send with timestamps, since one frame cannot time several.
    const bool takes_all = must_be_eager(peer, size, call);
    if (call.timed_frame != 0 || !has_credit(tags, cost + (takes_all ? 0 : peer.their_tag_window / 2))) {
        const bool may_wait = takes_all && call.origin == Origin::program;
        return may_wait && !try_admit(peer, cost, 0, 0, call.origin) ? Code::retry
                                                                     : post_rendezvous(peer, message, call);
    }
    if (!outbox_.accepts_sends(peer, call.origin) || !backlog_.admits(peer, call.origin, 2 * size)) {
        return call.origin == Origin::program ? Code::retry : post_rendezvous(peer, message, call);
    }
    tags.is_blocked = false;
    tags.send_credit.spend(cost);

    const wire::tag::FragmentedHeader header{message.header, size};
    const std::size_t largest = peer.path.eager_limit() - sizeof(header.size);
    const std::size_t fragment_size = peer.path.fragment_size(size, largest, peer.link.bulk_frames != 0);
    for (std::size_t offset = 0; offset < size; offset += fragment_size) {
        const Bytes data = message.payload.subspan(offset, std::min(fragment_size, size - offset));
        if (!peer.path.has_large_frames()) Outbox::end_burst(peer);
        Item item = offset == 0 ? Item::of(wire::tag::first_fragment, message.group, header, {&data, 1})
                                : Item{wire::tag::fragment, 0, {}, {&data, 1}, data.size()};
        item.awaited = departures_.waits(call);
        item.more = peer.path.has_large_frames() && offset + fragment_size < size;
        outbox_.post(peer, item, Origin::internal);
    }
    return {};
}

// A large send that its caller follows is read in place, and keeps only its operation. Any other keeps a copy, and ends
// now. A packed copy is charged at most an eighth of the budget, so that a layout of any size can be sent.
TagSends::Retention TagSends::retention_of(const PeerState& peer, std::size_t size, bool is_packed,
                                           const Post& call) const noexcept {
    const bool ends_now = !call.is_followed() || (size <= tagged_copy_limit && departures_.has_helper());
    const bool copies = ends_now || size <= peer.path.eager_limit();  // so small a payload is never read in place
    const std::size_t for_packing = is_packed ? std::min(size, budget_.size() / 8) : 0;
    return {ends_now, copies, Ops::footprint + (copies ? size : for_packing)};
}

// Room in the tagged budgets, for which this may request credit; on the message lane; and for the RTS.
bool TagSends::try_admit_rendezvous(PeerState& peer, std::size_t kept, const Post& call) {
    return try_admit(peer, tag_overhead, kept, sizeof(wire::tag::Header) + sizeof(Rts), call.origin) &&
           outbox_.accepts_sends(peer, call.origin) &&
           backlog_.admits(peer, call.origin, BlockStore::footprint + Notifier::footprint(call.completion));
}

Status TagSends::post_rendezvous(PeerState& peer, const Message& message, const Post& call) {
    const std::size_t size = message.payload.size();
    const auto [ends_now, copies, kept] = retention_of(peer, size, message.packed != nullptr, call);
    if (Status status = check_copy(size, call); !status.done()) return status;
    if (!try_admit_rendezvous(peer, kept, call)) return Code::retry;

    // Nobody follows a send that has ended. Its receiver reports what it could not take, and a peer's failure is
    // reported anyway.
    OpSpec spec = ends_now ? OpSpec{.peer = &peer, .scope = Scope::disconnect} : call.spec(&peer, Scope::disconnect);
    if (!copies && message.packed == nullptr) {
        spec.buffer = TypedBuffer::to_read(message.payload, message.region);
        spec.buffer.kind = message.memory;
    }
    auto& send = ops_.start<Send>(spec, *this, kept, ends_now);
    send.group = message.group;
    if (message.packed != nullptr) {
        send.keep(std::move(*message.packed));
    } else if (copies) {
        send.keep_copy_of({&message.payload, 1});
    }
    charge_budget(peer, kept);
    if (message.after != nullptr) {
        rendezvous_.hold(send, message.after,
                         ends_now ? call.spec(&peer, Scope::flush) : OpSpec{.peer = &peer, .parent = &send},
                         message.blocks);
    }

    const Rts rts = rendezvous_.expose(send);
    const Bytes rts_bytes = wire::bytes_of(rts);
    Item item = Item::of(wire::tag::rts, message.group, message.header, {&rts_bytes, 1});
    item.timed = call.timed_frame;
    post_or_defer(peer, item, tag_overhead);
    return ends_now && message.after == nullptr ? Code::done : Code::pending;
}

// Whether a send may be accepted that needs `cost` of credit and keeps `kept` bytes here, besides a deferred record.
// If not, it requests the credit, and notes that the sends to this peer are blocked.
bool TagSends::try_admit(PeerState& peer, std::uint64_t cost, std::size_t kept, std::size_t record_size,
                         Origin origin) {
    auto& tags = peer.state<PeerTags>();
    const bool must_defer = !has_credit(tags, cost);
    const std::size_t bytes = kept + (must_defer ? DeferredSends::overhead + record_size : 0);
    // Each peer always has room for one send that is copied, however much the others have taken.
    const bool has_own_room = charged_ == 0 || (tags.charged == 0 && kept <= Ops::footprint + tagged_copy_limit);
    const bool may_overdraw = backlog_.may_overdraw(bytes) && charged_ < budget_.size() + backlog_.overdraft_limit();
    const bool has_room =
        bytes == 0 || has_own_room || may_overdraw || under_share(tags.charged, charged_ + bytes, budget_.size(), 2);

    const bool is_blocked = must_defer || !has_room;
    if (!std::exchange(tags.is_blocked, is_blocked) && is_blocked) ++statistics_.tagged_waits;
    if (must_defer && tags.deferred.empty()) request_credit(peer, cost);
    if (is_blocked) tags.blocked_by = must_defer ? wire::tag::Blocked::by_receiver : wire::tag::Blocked::by_own_budget;
    has_blocked_ = has_blocked_ || is_blocked;
    return has_room && (!must_defer || origin != Origin::program);
}

void TagSends::post_or_defer(PeerState& peer, const Item& item, std::uint64_t cost, OpId departure) {
    auto& tags = peer.state<PeerTags>();
    if (has_credit(tags, cost)) {
        tags.send_credit.spend(cost);
        outbox_.post(peer, item, Origin::internal);
        departures_.follow_last_frame(departure);
        return;
    }
    if (tags.deferred.empty() || tags.deferred.back().is_full()) {
        tags.deferred.push_back(ops_.start<DeferredSends>({.peer = &peer, .scope = Scope::flush}, *this));
    }
    tags.deferred.back().add(item, cost, departure);
}

void TagSends::request_credit(PeerState& peer, std::uint64_t cost) {
    if (const std::uint64_t limit = peer.state<PeerTags>().send_credit.request(cost)) {
        control_.post(peer, wire::tag::credit_request, wire::tag::Number{limit});
    }
}

void TagSends::on_credit_grant(PeerState& peer, std::uint64_t limit) {
    auto& tags = peer.state<PeerTags>();
    tags.send_credit.on_grant(limit);
    tags.is_blocked = false;  // until a send finds otherwise
    resume_deferred(peer);
}

void TagSends::on_grow(PeerState& peer) {
    if (std::exchange(peer.state<PeerTags>().is_blocked, false)) budget_.grow();
}

void TagSends::report_blocked(PeerTable& peers) {
    using wire::tag::Blocked;
    if (!std::exchange(has_blocked_, false)) return;
    peers.for_each_used([&](PeerState& peer) {
        auto* const tags = peer.find_state<PeerTags>();
        if (tags == nullptr) return;
        Blocked cause = std::exchange(tags->blocked_by, Blocked::no);
        if (!tags->deferred.empty()) cause = Blocked::by_receiver;
        if (cause == Blocked::no) return;
        has_blocked_ = true;
        if (cause == Blocked::by_own_budget && budget_.is_at_limit()) cause = Blocked::by_own_limit;
        // A receiver that has stopped must not make these pile up.
        if (peer.control.records.empty())
            control_.post(peer, wire::tag::blocked, wire::tag::Number{static_cast<std::uint64_t>(cause)});
    });
}

void TagSends::end_abandoned() {
    ops_.for_each<Send>([](Send& send) {
        if (!send.peer->shutdown.is_closing || ++send.ticks_abandoned != ticks_for_closing_peer) return;
        send.on_abort(abandoned_by(*send.peer, "receiving a tagged message"));
    });
}

void TagSends::end_revoked(const RankMap& group, const Status& status) {
    ops_.for_each<Send>([&](Send& send) {
        if (group.index_of(send.peer->index) && send.group == group.id_at(send.peer->index)) send.on_abort(status);
    });
}

void TagSends::resume_deferred(PeerState& peer) {
    if (auto& deferred = peer.state<PeerTags>().deferred; !deferred.empty()) ops_.schedule(deferred.front());
}

void TagSends::charge_budget(PeerState& peer, std::size_t bytes) {
    peer.state<PeerTags>().charged += bytes;
    charged_ += bytes;
}

void TagSends::refund_budget(PeerState& peer, std::size_t bytes) {
    auto& tags = peer.state<PeerTags>();
    tags.charged -= bytes;
    tags.is_blocked = false;
    charged_ -= bytes;
}

}  // namespace weft::detail
