#include <weft/group.hpp>

#include "api/posting.hpp"

#include <algorithm>
#include <tuple>
#include <vector>

// The public calls for a group's members and handlers, and `split`.
namespace weft {

using detail::CallbackScope;
using detail::Groups;
using detail::RankMap;

namespace {

// What each member contributes to the allgather of a split.
struct SplitRequest {
    static constexpr std::uint64_t no_colour = std::uint64_t{1} << 32U;
    static constexpr std::uint64_t no_number = ~std::uint64_t{0};

    std::uint64_t colour = no_colour;
    std::int64_t order = 0;
    std::uint64_t number = 0;  // a group number whose id is free at this member
};

Timeout left_until(detail::Instant deadline) noexcept {
    return deadline == detail::Instant::max() ? forever : deadline - detail::Clock::now();
}

/// Repeats the allgather until every member proposes the same group number, and returns the last round's requests.
std::vector<SplitRequest> agree(Group& parent, detail::WorkerCore& core, SplitRequest own, detail::Instant deadline) {
    std::vector<SplitRequest> all(parent.size());
    const auto by_number = [](const SplitRequest& left, const SplitRequest& right) {
        return left.number < right.number;
    };
    for (std::uint64_t first = SplitRequest::no_number;;) {
        {
            const auto lock = core.guard();
            const std::uint64_t least = std::max(own.number, core.engine().groups().next_number());
            own.number = core.engine().free_group_number(least).value_or(SplitRequest::no_number);
        }
        parent.allgather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)),
                         {.timeout = left_until(deadline)});
        const auto [lowest, highest] = std::minmax_element(all.begin(), all.end(), by_number);
        own.number = highest->number;
        first = std::min(first, own.number);
        if (own.number == SplitRequest::no_number || own.number - first > Groups::most) {
            detail::fail(Code::invalid_argument, "cannot split: the members already hold ", Groups::most, " groups");
        }
        if (lowest->number == own.number) return all;
    }
}

std::vector<detail::PeerIndex> members_of(const RankMap& parent, const std::vector<SplitRequest>& requests) {
    std::vector<detail::PeerIndex> members;
    for (std::uint32_t index = 0; index < parent.size; ++index) {
        if (requests[index].colour == requests[parent.own].colour) members.push_back(index);
    }
    std::sort(members.begin(), members.end(), [&](std::uint32_t left, std::uint32_t right) {
        return std::tie(requests[left].order, left) < std::tie(requests[right].order, right);
    });
    for (detail::PeerIndex& member : members) member = parent.member(member);
    return members;
}

}  // namespace

Group::~Group() {
    if (core_ != nullptr && prefix_ != 0) core_->remove_group(*this);
}

Worker& Group::worker() const noexcept {
    return core_->worker();
}

std::uint32_t Group::size() const noexcept {
    return rank_map_->size;
}

std::uint32_t Group::index() const noexcept {
    return rank_map_->own;
}

Peer Group::member(std::uint32_t index) const {
    if (index >= size()) {
        detail::fail(Code::invalid_argument, "member ", index, " is out of range: the group has ", size());
    }
    return core_->engine().peers().peer_at(rank_map_->member(index));
}

std::optional<std::uint32_t> Group::index_of(Peer peer) const noexcept {
    const std::optional<detail::PeerIndex> worker = core_->engine().peers().index_of(peer);
    return worker ? rank_map_->index_of(*worker) : std::nullopt;
}

std::unique_ptr<Group> Group::split(std::optional<std::uint32_t> colour, std::int64_t order, Timeout timeout) {
    CallbackScope::forbid("split()");
    const detail::Instant deadline = detail::deadline_after(timeout);
    std::vector<detail::GroupId> fresh = core_->use([](detail::Engine& engine) { return engine.groups().waking(); });
    const std::vector<SplitRequest> requests =
        agree(*this, *core_, {colour ? *colour : SplitRequest::no_colour, order}, deadline);
    const detail::GroupId id = Groups::id_at(requests[0].number);
    std::unique_ptr<Group> group;
    {
        const auto lock = core_->guard();
        core_->engine().groups().take_number(requests[0].number);
        // Make the groups of the preceding splits dormant again: the program may register their handlers after this
        // split.
        for (const detail::GroupId earlier : fresh) core_->engine().groups().make_dormant(earlier);
        core_->engine().groups().hand_over({});  // otherwise the wait below might wake them
        if (colour) {
            fresh.push_back(id);
            group = core_->add_group(
                std::make_shared<const RankMap>(id, rank_map_->member(index()), members_of(*rank_map_, requests)));
        }
    }
    // No member may send in the new group before all members have created it.
    Request everybody;
    try {
        barrier({everybody, left_until(deadline)});
        detail::wait_for_end(*core_, everybody, detail::Awaited::collective);
    } catch (...) {
        // The split may have succeeded at other members, which would then wait for this member in the new group.
        const Status lost = detail::failure(Code::peer_failed, "the split that made this group failed at ",
                                            detail::name_of(worker().self()));
        if (group) core_->use([&](detail::Engine& engine) { engine.modules().coll.break_group(id, lost); });
        core_->hand_over_groups(std::move(fresh));
        throw;
    }
    core_->hand_over_groups(std::move(fresh));
    return group;
}

void Group::add_handler(HandlerId id, detail::Shape shape, std::unique_ptr<detail::Handler> handler,
                        HandlerOptions options) {
    const auto lock = core_->guard();
    if (core_->recorder() != nullptr) handler = core_->recorder()->watch(prefix_ | id, std::move(handler));
    core_->engine().modules().am.handlers.add(prefix_ | id, {shape, std::move(handler), std::move(options)});
}

void Group::remove_handler(HandlerId id) {
    CallbackScope::forbid("off()");
    const auto lock = core_->guard();
    core_->engine().modules().am.handlers.remove(prefix_ | id);
}

}  // namespace weft
