#include <weft/group.hpp>

#include "api/posting.hpp"

#include <algorithm>
#include <tuple>
#include <vector>

// The public calls for a group's members and handlers, and `split`.
namespace weft {

using detail::CallbackScope;
using detail::GroupId;
using detail::Groups;
using detail::RankMap;

namespace {

// What each member contributes to the allgather of a split.
struct SplitRequest {
    static constexpr std::uint64_t no_colour = std::uint64_t{1} << 32U;

    std::uint64_t colour = no_colour;
    std::int64_t order = 0;
    std::uint32_t id = 0;  // that this member will give its new group; 0 if it has none to give
    std::uint32_t reuses_id = 0;
};

Timeout left_until(detail::Instant deadline) noexcept {
    return deadline == detail::Instant::max() ? forever : deadline - detail::Clock::now();
}

std::shared_ptr<const RankMap> rank_map_of(const RankMap& parent, const std::vector<SplitRequest>& requests) {
    std::vector<detail::PeerIndex> members;
    for (std::uint32_t index = 0; index < parent.size; ++index) {
        if (requests[index].colour == requests[parent.own].colour) members.push_back(index);
    }
    std::sort(members.begin(), members.end(), [&](std::uint32_t left, std::uint32_t right) {
        return std::tie(requests[left].order, left) < std::tie(requests[right].order, right);
    });
    std::vector<GroupId> ids;
    ids.reserve(members.size());
    bool reuses_id = false;
    for (detail::PeerIndex& member : members) {
        reuses_id = reuses_id || requests[member].reuses_id != 0;
        ids.push_back(static_cast<GroupId>(requests[member].id));
        member = parent.member(member);
    }
    auto rank_map = std::make_shared<RankMap>(parent.member(parent.own), std::move(members), std::move(ids));
    rank_map->reuses_id = reuses_id;
    return rank_map;
}

}  // namespace

Group::~Group() {
    if (core_ != nullptr && prefix_ != 0 && !core_->is_forked_copy()) core_->remove_group(*this);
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
    const std::uint64_t fresh = core_->use([](detail::Engine& engine) { return engine.groups().first_dormant(); });
    const GroupId id = colour ? core_->use([](detail::Engine& engine) { return engine.free_group_id(); }) : 0;
    const bool reuses_id = core_->use([](detail::Engine& engine) { return engine.groups().reuses_ids(); });
    const SplitRequest own{colour ? *colour : SplitRequest::no_colour, order, id, reuses_id ? 1U : 0U};
    std::vector<SplitRequest> requests(size());
    allgather(bytes_of(own), memory_of(requests), {.timeout = timeout});
    for (std::uint32_t index = 0; index < size(); ++index) {
        if (requests[index].colour == SplitRequest::no_colour || requests[index].id != 0) continue;
        detail::fail(Code::invalid_argument, "cannot split: ", detail::name_of(member(index)), " already holds ",
                     Groups::most, " groups");
    }

    std::unique_ptr<Group> group;
    {
        const auto lock = core_->guard();
        // Make the groups of the preceding splits dormant again: the program may register their handlers after this
        // split.
        core_->engine().groups().make_dormant_from(fresh);
        if (colour) group = core_->add_group(rank_map_of(*rank_map_, requests));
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
        core_->hand_over_groups();
        throw;
    }
    core_->hand_over_groups();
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
