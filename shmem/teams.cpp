#include "teams.hpp"

#include <algorithm>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weft::shmem {
namespace {

Tag tag_of(std::array<std::uint64_t, 4> key) noexcept {
    return {std::hash<std::string_view>()({reinterpret_cast<const char*>(key.data()), sizeof(key)})};
}

}  // namespace

Teams::Teams(Worker& worker, const SymmetricMemory& memory, bool has_threads)
    : worker_(worker), memory_(memory), has_threads_(has_threads), world_{.group = &worker, .tag = {1}} {
    shared_.owned = worker.split(memory.local_pes().front());
    shared_.group = shared_.owned.get();
    shared_.tag = {2};
    worker_.progress();
}

Team& Teams::find(shmem_team_t team) {
    if (team == SHMEM_TEAM_WORLD) return world_;
    if (team == SHMEM_TEAM_SHARED) return shared_;
    const std::scoped_lock lock(mutex_);
    if (!teams_.contains(team)) throw std::runtime_error("the team is SHMEM_TEAM_INVALID, or has been destroyed");
    return *team;
}

// The first use of an active set makes its group. Threads may use one set at once if their pSync arrays differ.
Group& Teams::find(const ActiveSet& set) {
    const int log_stride = set.size == 1 ? 0 : set.log_stride;
    const auto pe_at = [&](int index) { return set.start + (std::int64_t{index} << log_stride); };
    const std::int64_t own = worker_.index();
    if (set.start < 0 || set.size < 1 || log_stride < 0 || log_stride > 30 || pe_at(set.size - 1) >= worker_.size() ||
        own < set.start || own > pe_at(set.size - 1) || (own - set.start) % (1 << log_stride) != 0) {
        throw std::runtime_error("the active set (" + std::to_string(set.start) + ", " +
                                 std::to_string(set.log_stride) + ", " + std::to_string(set.size) +
                                 ") must contain the caller, PE " + std::to_string(own) + ", and no PE beyond " +
                                 std::to_string(worker_.size() - 1));
    }
    if (std::cmp_equal(set.size, worker_.size()) && !has_threads_) return worker_;

    const std::array<std::uint64_t, 4> key{static_cast<unsigned>(set.start), static_cast<unsigned>(log_stride),
                                           static_cast<unsigned>(set.size),
                                           has_threads_ ? memory_.identity_of(set.sync) : 0};
    std::unique_lock lock(mutex_);
    std::unique_ptr<Group>& group = active_sets_[key];
    lock.unlock();
    if (!group) {
        std::vector<std::uint32_t> pes(static_cast<std::size_t>(set.size));
        std::ranges::generate(pes, [&, index = 0]() mutable { return static_cast<std::uint32_t>(pe_at(index++)); });
        group = make_group(pes, tag_of(key));
    }
    return *group;
}

std::unique_ptr<Group> Teams::make_group(std::span<const std::uint32_t> pes, Tag tag) {
    std::unique_ptr<Group> group = worker_.subgroup(pes, tag);
    worker_.progress();  // says that there are no handlers to register
    return group;
}

shmem_team_t Teams::split(Team& parent, std::span<const std::uint32_t> members, int contexts) {
    const Tag tag = tag_of({parent.tag.value, ++parent.splits});
    if (std::ranges::find(members, parent.group->index()) == members.end()) return SHMEM_TEAM_INVALID;
    std::vector<std::uint32_t> pes(members.size());
    std::ranges::transform(members, pes.begin(),
                           [&](std::uint32_t member) { return parent.group->member(member).rank().value(); });
    auto team = std::make_unique<Team>(Team{.owned = make_group(pes, parent.tag), .tag = tag, .contexts = contexts});
    team->group = team->owned.get();
    const std::scoped_lock lock(mutex_);
    return teams_.emplace(team.get(), std::move(team)).first->first;
}

void Teams::destroy(shmem_team_t team) {
    const std::scoped_lock lock(mutex_);
    if (teams_.erase(team) == 0) throw std::runtime_error("the team is predefined, or has been destroyed already");
    std::erase_if(contexts_, [&](const auto& entry) { return entry.second->team == team; });
}

shmem_ctx_t Teams::create_context(shmem_team_t team) {
    auto context = std::make_unique<Context>(Context{team, find(team).group});
    const std::scoped_lock lock(mutex_);
    return contexts_.emplace(context.get(), std::move(context)).first->first;
}

void Teams::destroy(shmem_ctx_t context) {
    const std::scoped_lock lock(mutex_);
    if (contexts_.erase(context) == 0)
        throw std::runtime_error("the context is the default one, or has been destroyed already");
}

}  // namespace weft::shmem
