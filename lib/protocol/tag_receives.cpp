#include "protocol/tag_receives.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

namespace weft::detail {

Pattern TagReceives::pattern_of(const Roster& group, const Match& match) {
    const PeerState* const source = match.source ? kit_.context.find_member(group, *match.source) : nullptr;
    if (match.source && source == nullptr) kit_.context.no_member(*match.source).throw_if_failed();
    return {match.tag.value & ~match.ignore, match.ignore, source != nullptr ? source->index : Pattern::any_source,
            group.id};
}

TagReceives::Held& TagReceives::claimed(const Roster& group, const Claim& claim) {
    Held* const held = held_.find(claim.id_);
    if (held == nullptr || !held->claimed || held->pattern.group != group.id) {
        fail(Code::invalid_argument, "the claim has been used already, or is not this group's");
    }
    return *held;
}

TagReceives::Posted& TagReceives::accept(std::span<std::byte> buffer, const ReceiveOptions& options, Origin origin) {
    kit_.context.check_open(origin).throw_if_failed();
    if (!Notifier::wanted(options.completion)) Notifier::missing("a receive").throw_if_failed();
    Notifier::check(options.completion).throw_if_failed();
    kit_.regions.check(options.region, buffer).throw_if_failed();
    Posted& receive = posted_.create();
    receive.buffer = buffer;
    receive.envelope = options.envelope;
    receive.region = Regions::use(options.region);
    receive.notifier = Notifier(options.completion);
    receive.timer = kit_.follow(receive.notifier, OperationKind::tag_receive, receive.id);
    return receive;
}

Ticket TagReceives::post(const Roster& group, const Match& match, std::span<std::byte> buffer,
                         const ReceiveOptions& options, Origin origin) {
    const Pattern pattern = pattern_of(group, match);
    Held* const held = static_cast<Held*>(matcher_.message_for(pattern));
    if (held == nullptr && match.source) kit_.context.peers.at(pattern.source).failure.throw_if_failed();
    Posted& receive = accept(buffer, options, origin);
    const Ticket ticket{receive.id};
    if (held != nullptr) {
        deliver_held(*held, receive);
    } else {
        receive.pattern = pattern;
        matcher_.post(receive);
    }
    return ticket;
}

void TagReceives::post(const Roster& group, const Claim& claim, std::span<std::byte> buffer,
                       const ReceiveOptions& options, Origin origin) {
    Held& held = claimed(group, claim);
    deliver_held(held, accept(buffer, options, origin));
}

bool TagReceives::cancel(Ticket ticket) {
    Posted* const receive = posted_.find(ticket.id);
    if (receive == nullptr || receive->matched) return false;
    end(*receive, Code::cancelled);
    return true;
}

// Only a deadline is worth the loss of a message that has matched.
bool TagReceives::give_up(std::uint64_t id, Code why) {
    Posted* const receive = posted_.find(id);
    if (receive == nullptr || (receive->matched && why != Code::timed_out)) return false;
    if (!receive->matched) {
        end(*receive, given_up(why, describe(receive->pattern)));
        return true;
    }
    const Status status = given_up(why, "a message is lost: the receive that was fetching it");
    kit_.mover.disown(receive, status);
    receive->region = {};
    return receive->notifier.end(status, kit_.callbacks);
}

std::string TagReceives::describe(const Pattern& receive) {
    const std::string source =
        receive.source == Pattern::any_source ? "any rank" : name_of(kit_.context.peers.at(receive.source).id);
    if (receive.ignore == Pattern::any_tag) return "a receive for any tag from " + source;
    return concat("a receive for tag ", receive.tag,
                  receive.ignore != 0 ? concat(" (ignoring 0x", std::hex, receive.ignore, ')') : "", " from ", source);
}

void TagReceives::explain(Reasons& reasons) {
    struct Crowd {
        std::uint64_t tag = 0;
        std::size_t with_tag = 0;
        std::size_t others = 0;
    };
    std::map<std::pair<GroupId, PeerIndex>, Crowd> crowds;
    held_.for_each([&](const Held& held) {
        for (const PeerIndex source : {held.pattern.source, Pattern::any_source}) {
            Crowd& crowd = crowds.try_emplace({held.pattern.group, source}, Crowd{held.pattern.tag}).first->second;
            ++(crowd.tag == held.pattern.tag ? crowd.with_tag : crowd.others);
        }
    });

    posted_.for_each([&](const Posted& receive) {
        if (receive.matched) return;
        const Pattern& pattern = receive.pattern;
        const std::string unmatched = describe(pattern) + " is unmatched";
        if (pattern.source == Pattern::any_source) {
            reasons.note(unmatched);
        } else {
            reasons.wait_on(kit_.context.peers.at(pattern.source), unmatched);
        }
        const auto node = crowds.extract({pattern.group, pattern.source});
        if (!node) return;
        const Crowd& crowd = node.mapped();
        reasons.note(count_of(crowd.with_tag, "message"), " with tag ", crowd.tag,
                     crowd.others != 0 ? concat(", and ", crowd.others, " with others,") : "",
                     crowd.with_tag + crowd.others == 1 ? " is" : " are", " waiting from that source");
    });
}

// A connection is forgotten once it has left and nothing of its is held.
TagReceives::Held* TagReceives::find_held(const Roster& group, const Match& match) {
    if (match.source && match.source->is_connection() && kit_.context.peers.find(*match.source) == nullptr)
        return nullptr;
    return static_cast<Held*>(matcher_.message_for(pattern_of(group, match)));
}

std::optional<Envelope> TagReceives::peek(const Roster& group, const Match& match) {
    const Held* const held = find_held(group, match);
    return held != nullptr ? std::optional(held->arrival.envelope(kit_.context)) : std::nullopt;
}

std::optional<Claim> TagReceives::claim(const Roster& group, const Match& match) {
    Held* const held = find_held(group, match);
    if (held == nullptr) return std::nullopt;
    matcher_.remove(*held);
    held->claimed = true;
    Claim claim;
    claim.envelope = held->arrival.envelope(kit_.context);
    claim.id_ = held->id;
    return claim;
}

void TagReceives::discard(const Roster& group, const Claim& claim) {
    drop_held(claimed(group, claim), {});
}

bool TagReceives::serve(PeerState& peer, const wire::Record& record) {
    Bytes data = record.first_item();
    if (record.header.kind == wire::Kind::withdraw) return withdraw(peer, data);
    const std::optional<wire::TagHead> head = wire::take<wire::TagHead>(data);
    const Arrival arrival{&peer, head.value_or(wire::TagHead{}), record.header.kind == wire::Kind::tagged_offer, data,
                          kit_.context.arrival};
    const bool intrudes = peer.id.is_connection() && record.header.subject != 0;
    if (!head || intrudes || (arrival.offered && data.size() != sizeof(wire::Extent)) ||
        !peer.tag_receives.admit(arrival.cost())) {
        return false;
    }
    if (!kit_.context.groups.exists(record.header.subject)) [[unlikely]] {
        kit_.context.faults.report(failure(Code::unmatched, "dropped a message with tag ", head->tag, " from ",
                                           name_of(peer.id), ": its group has been destroyed"));
        drop(arrival, Code::unmatched);
        return true;
    }
    const Pattern pattern{head->tag, 0, peer.index, static_cast<GroupId>(record.header.subject)};
    if (auto* const receive = static_cast<Posted*>(matcher_.receive_for(pattern))) {
        matcher_.remove(*receive);
        deliver(arrival, *receive);
    } else if (kit_.context.stage == Stage::closing &&
               kit_.context.statistics.tagged_held_bytes > kit_.context.limits.tag_budget) {
        ++dropped_;
        drop(arrival, Code::unmatched);
    } else {
        hold(pattern, arrival);
    }
    return true;
}

bool TagReceives::withdraw(const PeerState& peer, Bytes item) {
    const std::optional<wire::Withdraw> wanted = wire::take_all<wire::Withdraw>(item);
    if (!wanted) return false;
    held_.for_each([&](Held& held) {
        const Arrival& arrival = held.arrival;
        if (arrival.peer != &peer || !arrival.offered || held.claimed || arrival.extent().transfer != wanted->transfer)
            return;
        drop_held(held, Code::cancelled);
    });
    return true;
}

void TagReceives::hold(const Pattern& pattern, const Arrival& arrival) {
    Held& held = held_.create();
    held.pattern = pattern;
    held.data.assign(arrival.data.begin(), arrival.data.end());
    held.arrival = arrival;
    held.arrival.data = held.data;
    matcher_.hold(held);
    ++arrival.peer->held_tags;
    ++kit_.context.statistics.tagged_held;
    kit_.context.statistics.tagged_held_bytes += arrival.cost();
}

void TagReceives::forget(Held& held) {
    if (!held.claimed) matcher_.remove(held);
    --held.arrival.peer->held_tags;
    --kit_.context.statistics.tagged_held;
    kit_.context.statistics.tagged_held_bytes -= held.arrival.cost();
    held_.destroy(held);
}

void TagReceives::deliver_held(Held& held, Posted& receive) {
    PeerState& peer = *held.arrival.peer;
    deliver(held.arrival, receive);
    forget(held);
    kit_.mover.push(peer);
}

void TagReceives::deliver(const Arrival& arrival, Posted& receive) {
    PeerState& peer = *arrival.peer;
    receive.matched = true;
    ++kit_.context.statistics.tagged_received;
    budget_.release(peer, arrival.cost());
    if (receive.envelope != nullptr) *receive.envelope = arrival.envelope(kit_.context);
    if (arrival.size() > receive.buffer.size()) [[unlikely]] {
        receive.outcome =
            failure(Code::truncated, "a message of ", arrival.size(), " bytes with tag ", arrival.head.tag, " from ",
                    name_of(peer.id), " was truncated: its receive has room for ", receive.buffer.size());
    }
    const std::span<std::byte> into = receive.buffer.first(std::min(arrival.size(), receive.buffer.size()));
    if (!arrival.offered) {
        std::copy_n(arrival.data.begin(), into.size(), into.begin());
        end(receive, {});
        return;
    }
    const wire::Extent extent = arrival.extent();
    kit_.mover.read(
        peer, FarMemory::in(extent).under(receive.timer), into, receive.region.share(),
        [this, &peer, &receive, transfer = extent.transfer](const Status& status) {
            kit_.finish(peer, transfer, status, wire::Mark::counted);
            end(receive, status);
        },
        &receive);
}

void TagReceives::drop(const Arrival& arrival, const Status& to_sender) {
    budget_.release(*arrival.peer, arrival.cost());
    if (arrival.offered)
        kit_.finish(*arrival.peer, arrival.extent().transfer, to_sender, wire::Mark::counted | wire::Mark::awaited);
}

void TagReceives::drop_held(Held& held, const Status& to_sender) {
    drop(held.arrival, to_sender);
    forget(held);
}

void TagReceives::end(Posted& receive, const Status& status) {
    if (!receive.matched) matcher_.remove(receive);
    receive.region = {};
    receive.notifier.end(status.failed() ? status : receive.outcome, kit_.callbacks);
    posted_.destroy(receive);
}

void TagReceives::remove_group(GroupId group) {
    posted_.for_each([&](Posted& receive) {
        if (!receive.matched && receive.pattern.group == group) end(receive, Code::cancelled);
    });
    if (const Status status = describe_unmatched(group, 0); status.failed()) kit_.context.faults.report(status);
    held_.for_each([&](Held& held) {
        if (held.pattern.group == group) drop_held(held, Code::unmatched);
    });
}

void TagReceives::cancel_within(const RegionState& region) {
    posted_.for_each([&](Posted& receive) {
        if (!receive.matched && receive.region.get() == &region) end(receive, Code::cancelled);
    });
}

void TagReceives::refuse_all() {
    held_.for_each([&](Held& held) { drop_held(held, Code::unmatched); });
}

void TagReceives::refuse_offers(const PeerState& peer) {
    if (peer.held_tags == 0) return;
    held_.for_each([&](Held& held) {
        if (held.arrival.peer != &peer || !held.arrival.offered) return;
        ++dropped_;
        drop_held(held, Code::unmatched);
    });
}

// What has arrived can still be received.
void TagReceives::abandon(PeerState* peer, const Status& status) {
    posted_.for_each([&](Posted& receive) {
        if (!receive.matched && (peer == nullptr || receive.pattern.source == peer->index)) end(receive, status);
    });
    if (peer != nullptr) budget_.abandon(*peer);
}

Status TagReceives::unmatched() {
    return describe_unmatched(std::nullopt, dropped_);
}

Status TagReceives::describe_unmatched(std::optional<GroupId> group, std::size_t dropped) {
    std::size_t count = dropped;
    std::string example;
    held_.for_each([&](const Held& held) {
        if (group && held.pattern.group != *group) return;
        if (count++ != dropped) return;
        example = concat(", such as ", held.arrival.size(), " bytes with tag ", held.arrival.head.tag, " from ",
                         name_of(held.arrival.peer->id));
    });
    if (count == 0) return {};
    return failure(Code::unmatched, count, count == 1 ? " tagged message was" : " tagged messages were",
                   " never received", group ? " in a group that has been destroyed" : "", example);
}

}  // namespace weft::detail
