#include "protocol/tag_sends.hpp"

#include "base/quantity.hpp"

#include <utility>

namespace weft::detail {
namespace {

constexpr std::size_t waiting_footprint = 128;

bool copies(std::size_t size, const SendOptions& options) noexcept {
    return size <= TagSends::copy_limit || !Notifier::wanted(options.completion);
}

}  // namespace

Status TagSends::post(const Roster& group, Peer destination, Tag tag, Bytes payload, const SendOptions& options,
                      Origin origin) {
    PeerState* const peer = kit_.context.find_member(group, destination);
    if (Status status = kit_.check_post(peer, destination, options.completion, origin); !status.done()) return status;
    if (Status status = kit_.regions.check(options.region, payload); !status.done()) return status;
    if (!options.buffers.empty()) return failure(Code::invalid_argument, "only an active message can have buffers");

    const wire::TagHead head{tag.value, wire::Immediate::from(options.immediate)};
    const Item item = Item::of(wire::Kind::tagged, group.id, head, {&payload, 1});
    const TagSendCredit& credit = peer->tag_sends.credit;
    const bool eager = payload.size() <= wire::eager_limit(peer->body_limit) &&
                       wire::tag_overhead + payload.size() <= credit.largest();
    Needs needs{.credit = wire::tag_overhead + (eager ? payload.size() : 0)};
    if (!eager) needs.offer = Offers::footprint + (copies(payload.size(), options) ? payload.size() : 0);
    if (!peer->tag_sends.waiting.empty() || !credit.covers_next(needs.credit)) {
        needs.record = waiting_footprint + sizeof(head) + (eager ? payload.size() : sizeof(wire::Extent));
    }
    if (payload.size() > copy_limit && needs.offer > kit_.context.limits.tag_budget) {
        return failure(Code::backlog_full, "a tagged payload of ", payload.size(),
                       " bytes with no completion must be copied, and WEFT_TAG_BUDGET is ",
                       format_size(kit_.context.limits.tag_budget), ". Give the send a completion, or raise that.");
    }
    if (!admits(*peer, needs, origin)) return Code::retry;

    Status status;
    if (!eager) {
        status = offer(*peer, item, head, options, needs, origin);
    } else if (!post_record(*peer, item, needs, options.completion, origin)) {
        status = Code::retry;
    }
    if (status.accepted()) ++kit_.context.statistics.tagged_sent;
    return status;
}

bool TagSends::admits(PeerState& peer, const Needs& needs, Origin origin) {
    auto& sends = peer.tag_sends;
    // As with `has_share`, a peer that receives nothing cannot take it all.
    const std::size_t bytes = needs.offer + needs.record;
    const bool own_first = sends.charged == 0 && needs.offer <= Offers::footprint + copy_limit;
    const bool room =
        bytes == 0 || own_first || charged_ == 0 || sends.charged + charged_ + bytes <= kit_.context.limits.tag_budget;
    const bool held_up = !room || needs.record != 0;
    if (!std::exchange(sends.held_up, held_up) && held_up) ++kit_.context.statistics.tagged_waits;
    if (!room) return false;
    if (needs.record == 0) return true;
    if (const std::uint64_t limit = sends.credit.ask_for(needs.credit)) {
        kit_.control.post(peer, wire::Kind::tag_want, wire::Limit{limit});
    }
    return origin != Origin::outside;
}

// `ends` is the completion of a send that ends as soon as it is accepted.
bool TagSends::post_record(PeerState& peer, const Item& item, const Needs& needs, const Completion& ends,
                           Origin origin) {
    if (needs.record == 0) {
        if (!kit_.post_and_end(peer, item, ends, origin)) return false;
        peer.tag_sends.credit.promise(needs.credit);
        return true;
    }
    if (!kit_.with_room(Notifier::footprint(ends), origin, [] { return true; })) return false;
    WaitingTag& waiting = waiting_.create(WaitingTag{.kind = item.kind,
                                                     .group = static_cast<GroupId>(item.subject),
                                                     .needs = peer.tag_sends.credit.promise(needs.credit),
                                                     .entry = kit_.context.ledger.enter()});
    waiting.item.reserve(item.size);
    for (const Bytes part : {item.head, item.parts[0]})
        waiting.item.insert(waiting.item.end(), part.begin(), part.end());
    charge(peer, needs.record);
    peer.tag_sends.waiting.push_back(waiting);
    Notifier::end_at_once(ends, kit_.callbacks);
    return true;
}

Status TagSends::offer(PeerState& peer, const Item& payload, const wire::TagHead& head, const SendOptions& options,
                       const Needs& needs, Origin origin) {
    if (!kit_.outbox.lets_begin(peer, origin)) return Code::retry;
    const bool copy = copies(payload.parts[0].size(), options);
    Offered& offered =
        copy ? kit_.offers.copy_of(peer, payload.parts) : kit_.offer(peer, payload.parts, options.region);
    const wire::Extent extent = offered.extent();
    const Bytes tail = wire::bytes_of(extent);
    const Item item = Item::of(wire::Kind::tagged_offer, payload.subject, head, {&tail, 1});
    if (!post_record(peer, item, needs, copy ? options.completion : Completion(), origin)) {
        kit_.offers.withdraw(offered);
        return Code::retry;
    }

    Transfer& transfer = transfers_.create(Transfer{.peer = &peer, .charge = needs.offer, .offer = offered.id});
    if (!copy) transfer.notifier = Notifier(options.completion);
    transfer.timer = kit_.follow(transfer.notifier, OperationKind::tag_send, transfer.id);

    charge(peer, needs.offer);
    // A copy has nobody to tell. Its receiver reports what it could not take, and a peer's failure is reported anyway.
    offered.ended = [this, &transfer](const Status& status) {
        const bool refused = status.code() == Code::rejected;
        if (refused && transfer.withdrawal.failed()) transfer.notifier.end(transfer.withdrawal, kit_.callbacks);
        transfer.notifier.end(refused ? failure(Code::rejected, name_of(transfer.peer->id),
                                                " could not fetch a tagged message, or closed without receiving it")
                                      : status,
                              kit_.callbacks);
        refund(*transfer.peer, transfer.charge);
        transfers_.destroy(transfer);
    };
    return copy ? Code::done : Code::pending;
}

// The offer may still wait here for the budget, and must not be overtaken.
void TagSends::withdraw(PeerState& peer, const wire::Withdraw& record) {
    List<WaitingTag>& waiting = peer.tag_sends.waiting;
    if (waiting.empty()) {
        kit_.outbox.post(peer, Item::of(wire::Kind::withdraw, 0, record), Origin::own);
        return;
    }
    const Bytes item = wire::bytes_of(record);
    waiting.push_back(waiting_.create(WaitingTag{.kind = wire::Kind::withdraw,
                                                 .item = {item.begin(), item.end()},
                                                 .needs = waiting.back()->needs,
                                                 .entry = kit_.context.ledger.enter()}));
    charge(peer, waiting_footprint + item.size());
}

bool TagSends::give_up(std::uint64_t id, Code why) {
    Transfer* const transfer = transfers_.find(id);
    if (transfer == nullptr) return false;
    if (!transfer->withdrawal.failed()) withdraw(*transfer->peer, {transfer->offer});
    transfer->withdrawal = given_up(why, "a tagged send to ", name_of(transfer->peer->id));
    return kit_.offers.disown({&transfer->offer, 1}) && transfer->notifier.end(transfer->withdrawal, kit_.callbacks);
}

void TagSends::charge(PeerState& peer, std::size_t bytes) noexcept {
    peer.tag_sends.charged += bytes;
    charged_ += bytes;
}

void TagSends::refund(PeerState& peer, std::size_t bytes) noexcept {
    peer.tag_sends.charged -= bytes;
    charged_ -= bytes;
    peer.tag_sends.held_up = false;
}

void TagSends::on_grant(PeerState& peer, const wire::Limit& grant) {
    peer.tag_sends.credit.raise(grant.total);
    peer.tag_sends.held_up = false;  // until a send finds otherwise
    if (!peer.tag_sends.waiting.empty()) senders_.add_once(peer);
}

void TagSends::push() {
    senders_.drain([&](PeerState& peer) {
        auto& sends = peer.tag_sends;
        while (!sends.waiting.empty() && sends.credit.covers(sends.waiting.front()->needs)) {
            if (!Outbox::wants_more(peer)) {
                senders_.push_back(peer);
                return;
            }
            const WaitingTag& first = *sends.waiting.front();
            kit_.outbox.post(peer, {first.kind, first.group, first.item, {}, first.item.size()}, Origin::own);
            drop_front(peer);
        }
    });
}

void TagSends::drop_front(PeerState& peer) {
    WaitingTag& first = peer.tag_sends.waiting.pop_front();
    refund(peer, waiting_footprint + first.item.size());
    waiting_.destroy(first);
}

void TagSends::abandon(PeerState* peer) {
    const auto drop_all = [&](PeerState& each) {
        while (!each.tag_sends.waiting.empty()) drop_front(each);
    };
    if (peer != nullptr) {
        drop_all(*peer);
    } else {
        kit_.context.peers.for_each_used(drop_all);
    }
}

}  // namespace weft::detail
