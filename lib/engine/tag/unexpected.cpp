#include "engine/tag/unexpected.hpp"

#include "base/text.hpp"
#include "engine/tag/peer_tags.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

static_assert(sizeof(wire::rendezvous::Rts) <= Unexpected::inline_limit && sizeof(Unexpected) <= tag_overhead);

std::uint64_t source_of(const Unexpected& message) noexcept {
    return wire::load<wire::rendezvous::Rts>(message.first_bytes.data()).source_op;
}

}  // namespace

Unexpected& UnexpectedMessages::add(const Pattern& pattern, const TagArrival& arrival, Bytes data) {
    Unexpected& message = messages_.create();
    message.pattern = pattern;
    message.arrival = arrival;
    message.inline_size = static_cast<std::uint8_t>(std::min(data.size(), Unexpected::inline_limit));
    std::copy_n(data.begin(), message.inline_size, message.first_bytes.begin());
    append(message, data.subspan(message.inline_size));
    matcher_.add(message);
    if (arrival.is_rendezvous) arrival.peer->state<PeerTags>().unmatched_rts[source_of(message)] = message.id;
    ++arrival.peer->references;
    ++statistics_.tagged_held;
    statistics_.tagged_held_bytes += arrival.cost();
    return message;
}

void UnexpectedMessages::claim(Unexpected& message) noexcept {
    matcher_.remove(message);
    message.is_claimed = true;
}

void UnexpectedMessages::remove(Unexpected& message) {
    const TagArrival& arrival = message.arrival;
    if (!message.is_claimed) matcher_.remove(message);
    if (arrival.is_rendezvous) arrival.peer->state<PeerTags>().unmatched_rts.erase(source_of(message));
    --arrival.peer->references;
    --statistics_.tagged_held;
    statistics_.tagged_held_bytes -= arrival.cost();
    store_.clear(message.blocks);
    messages_.destroy(message);
}

Unexpected* UnexpectedMessages::find_rts(PeerState& peer, std::uint64_t source) {
    const auto& by_source = peer.state<PeerTags>().unmatched_rts;
    const auto found = by_source.find(source);
    Unexpected* const message = found != by_source.end() ? find(found->second) : nullptr;
    return message != nullptr && !message->is_claimed ? message : nullptr;
}

Status UnexpectedMessages::describe(const Groups& groups, std::optional<GroupId> group, std::size_t dropped) {
    std::size_t count = dropped;
    std::string example;
    for_each([&](const Unexpected& message) {
        const GroupId own = message.pattern.group;
        if ((group && own != *group) || groups.was_revoked(own) || count++ != dropped) return;
        const TagArrival& arrival = message.arrival;
        example = concat(", such as ", arrival.size, " bytes with tag ", arrival.header.tag, " from ",
                         name_of(arrival.peer->id));
    });
    if (count == 0) return {};
    return failure(Code::unmatched, count, count == 1 ? " tagged message was" : " tagged messages were",
                   " never received", group ? " in a group that has been destroyed" : "", example);
}

}  // namespace weft::detail
