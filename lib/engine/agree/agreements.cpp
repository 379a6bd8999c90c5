#include "engine/agree/agreements.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail {
namespace {

using wire::agree::DecisionHeader;
using wire::agree::Run;
using wire::agree::VoteHeader;

// Quiescence counts these records, because at the shutdown handshake both ends must agree that they have talked.
constexpr std::uint32_t agreement_flags = wire::ControlFlags::counted;

wire::agree::Header header_for(const RankMap& group, std::uint32_t member, std::uint64_t number) {
    return {number, group.id_at(group.member(member)), group.id};
}

Status revocation() {
    return failure(Code::peer_failed, "the group is revoked: a member has called shrink() or agree(false)");
}

}  // namespace

class Agreements::Agreement final : public Op {
public:
    Agreement(Agreements& owner, const RankMap& group, State& state, wire::agree::Vote own) noexcept
        : vote(own), owner_(owner), group_(group), state_(state) {}

    [[nodiscard]] std::string describe() const override { return "an agreement"; }
    [[nodiscard]] bool can_abort(Code /*why*/) const noexcept override { return false; }

    void explain(Explanation& explanation) const override {
        const std::uint32_t awaited = state_.round().voted_at.value_or(group_.own);
        const std::uint32_t member = awaited != group_.own ? awaited : state_.round().first_missing;
        if (member >= group_.size) return;
        const PeerState& other = owner_.peers_.at(group_.member(member));
        explanation.wait_on(other, "agree or shrink: no word from ", name_of(other.id));
    }

    void resume() override { owner_.advance(group_, state_); }
    void on_end() override { state_.running = nullptr; }

    wire::agree::Vote vote;

private:
    Agreements& owner_;
    const RankMap& group_;
    State& state_;
};

Status Agreements::post(const RankMap& group, wire::agree::Vote vote, const Post& call) {
    if (Status status = peers_.check_open(call.origin); !status.done()) return status;
    State& state = states_[group.id];
    if (state.running != nullptr)
        return failure(Code::invalid_argument, "another thread is in an agreement of this group");
    state.running = &ops_.start<Agreement>(call.spec(nullptr, Scope::none), *this, group, state, vote);
    ops_.schedule(*state.running);
    return Code::pending;
}

bool Agreements::has_failed(const RankMap& group, std::uint32_t member) noexcept {
    const PeerState* const peer = peers_.find_used(group.member(member));
    return member != group.own && peer != nullptr && peer->failed();
}

std::uint32_t Agreements::coordinator_of(const RankMap& group) noexcept {
    std::uint32_t member = 0;
    while (has_failed(group, member)) ++member;
    return member;
}

// Deciding -----------------------------------------------------------------------------------------------------------

void Agreements::advance(const RankMap& group, State& state) {
    Round& round = state.round();
    const wire::agree::Vote vote = state.running->vote;
    const std::uint32_t coordinator = coordinator_of(group);
    if ((vote.flags & wire::agree::objects) != 0) revoke(group, state.number, round, coordinator == group.own);
    const bool has_voted = std::exchange(round.voted_at, coordinator) == coordinator;
    if (coordinator != group.own) {
        if (!has_voted) send_vote(group, state, coordinator, vote);
        return;
    }
    round.votes[group.own] = {vote};
    if (!has_all_votes(group, state)) return;
    std::vector<bool> is_failed(group.size);
    for (std::uint32_t member = 0; member < group.size; ++member) is_failed[member] = has_failed(group, member);
    decide(group, state, Decision::from(round.votes, std::move(is_failed)));
}

bool Agreements::has_all_votes(const RankMap& group, State& state) {
    Round& round = state.round();
    const auto is_missing = [&](std::uint32_t member) {
        return !round.votes.contains(member) && !has_failed(group, member);
    };
    while (round.first_missing != group.size && !is_missing(round.first_missing)) ++round.first_missing;
    if (!std::exchange(round.has_queried, true)) {
        for (std::uint32_t member = round.first_missing; member < group.size; ++member) {
            if (is_missing(member)) send(group, member, wire::agree::query, state.number);
        }
    }
    return round.first_missing == group.size;
}

// A member that is left out may be alive, so it is told before it is failed.
void Agreements::decide(const RankMap& group, State& state, Decision decision) {
    Round round = std::exchange(state.round(), {});
    for (std::uint32_t member = 0; round.voted_at == group.own && member < group.size; ++member) {
        if (member != group.own) round.askers[group.member(member)] = header_for(group, member, state.number);
    }
    for (const auto& [peer, header] : round.askers) send(peers_.at(peer), header, decision);
    if (round.is_revoked) revoke_here(group);  // for what was posted since the last tick

    const bool is_left_out = leaves_out(group, decision);
    decision.for_each_member(group.size, [&](std::uint32_t member, GroupId id) {
        if (is_left_out) fail(group, member, "its group goes on without this worker");
        if (id == 0) fail(group, member, "the other members of a group have agreed on that");
    });
    state.last = std::move(decision);
    ++state.number;
    ops_.finish(*state.running, is_left_out
                                    ? failure(Code::peer_failed, "the other members have taken this worker for failed")
                                    : Status());
}

// A member that the others have failed may never hear their decision, and then comes to one of its own.
bool Agreements::leaves_out(const RankMap& group, const Decision& decision) {
    bool is_named = false;
    std::ptrdiff_t lead = 0;  // of this member's side
    decision.for_each_member(group.size, [&](std::uint32_t member, GroupId id) {
        const PeerState* const peer = peers_.find_used(group.member(member));
        is_named = is_named || (member == group.own && id == 0);
        if (id != 0) ++lead;
        if (id == 0 && peer != nullptr && peer->liveness.has_failed_us) --lead;
    });
    return is_named || lead < 0;
}

Status Agreements::check_revoked(GroupId group) {
    return is_revoked(group) ? revocation() : Status();
}

void Agreements::fail(const RankMap& group, std::uint32_t member, std::string_view reason) {
    if (member == group.own || has_failed(group, member)) return;
    PeerState& peer = peers_.at(group.member(member));
    peers_.fail(peer, reason);
    channel_.liveness.tell_failed(peer);
}

void Agreements::revoke(const RankMap& group, std::uint64_t number, Round& round, bool tells_others) {
    if (!std::exchange(round.is_revoked, true)) revoke_here(group);
    if (!tells_others || std::exchange(round.has_revoked, true)) return;
    for (std::uint32_t member = 0; member < group.size; ++member) {
        if (member != group.own) send(group, member, wire::agree::revoke, number);
    }
}

void Agreements::revoke_here(const RankMap& group) {
    groups_.note_revoked(group.id);
    const Status status = revocation();
    for_each_module(modules_, [&](Module& module) { module.on_group_revoked(group, status); });
}

// Sending ------------------------------------------------------------------------------------------------------------

void Agreements::send(const RankMap& group, std::uint32_t member, wire::Kind kind, std::uint64_t number) {
    PeerState& peer = peers_.at(group.member(member));
    peer.liveness.needed = true;
    channel_.control.post(peer, kind, header_for(group, member, number), agreement_flags);
}

// The list may be cut short, since a later agreement would deal with the rest.
void Agreements::send_vote(const RankMap& group, const State& state, std::uint32_t coordinator,
                           wire::agree::Vote vote) {
    constexpr std::size_t most_named = 64;  // fits the smallest frame
    std::vector<std::uint32_t> failed;
    for (std::uint32_t member = coordinator; member < group.size && failed.size() < most_named; ++member) {
        if (has_failed(group, member)) failed.push_back(member);
    }
    PeerState& peer = peers_.at(group.member(coordinator));
    peer.liveness.needed = true;
    channel_.control.post(peer, wire::agree::vote, VoteHeader{header_for(group, coordinator, state.number), vote},
                          agreement_flags, bytes_of(failed));
}

void Agreements::send(PeerState& peer, const wire::agree::Header& header, const Decision& decision) {
    const std::span<const Run> runs = decision.runs;
    const std::size_t most = (peer.path.eager_limit() - sizeof(DecisionHeader)) / sizeof(Run);
    std::size_t first = 0;
    do {
        const DecisionHeader fragment{header, decision.flags, static_cast<std::uint32_t>(first),
                                      static_cast<std::uint32_t>(runs.size())};
        channel_.control.post_now(peer, wire::agree::decision, fragment, agreement_flags,
                                  std::as_bytes(runs.subspan(first, std::min(most, runs.size() - first))));
        first += most;
    } while (first < runs.size());
}

// Receiving ----------------------------------------------------------------------------------------------------------

bool Agreements::on_control(const Received& received) {
    PeerState& peer = received.peer;
    Bytes item = received.item();
    const std::optional<wire::agree::Header> header = wire::take<wire::agree::Header>(item);
    if (!header || peer.is_dynamic() || received.kind() > wire::agree::decision) return false;
    if (peer.failed()) return true;

    const bool asks = received.kind() == wire::agree::vote || received.kind() == wire::agree::query;
    const wire::agree::Header answer{header->number, header->senders_group, header->group};
    const auto found = states_.find(header->group);
    if (found != states_.end() && header->number < found->second.number) {
        if (asks && header->number + 1 == found->second.number) send(peer, answer, found->second.last);
        return true;
    }
    const RankMap* const group = groups_.find(header->group);
    if (group == nullptr || peers_.stage != Stage::open) {
        if (asks) channel_.control.post(peer, wire::agree::absent, answer, agreement_flags);
        return true;
    }
    State& state = states_[header->group];
    if (!group->index_of(peer.index) || header->number - state.number > 1) return false;
    if (asks) state.rounds[header->number % 2].askers[peer.index] = answer;
    if (!on_record(received, *group, state, *header)) return false;
    if (state.running != nullptr) ops_.schedule(*state.running);
    return true;
}

bool Agreements::on_record(const Received& received, const RankMap& group, State& state,
                           const wire::agree::Header& header) {
    const std::uint32_t sender = group.index_of(received.peer.index).value_or(0);
    Round& round = state.rounds[header.number % 2];
    const bool is_awaited = header.number == state.number && state.running != nullptr;
    switch (received.kind()) {
        case wire::agree::vote:
            return received.decode_with_data<VoteHeader>([&](const VoteHeader& item, Bytes list) {
                MemberVote cast{item.vote};
                while (const auto member = wire::take<std::uint32_t>(list)) cast.failed.push_back(*member);
                if (std::ranges::any_of(cast.failed, [&](std::uint32_t member) { return member >= group.size; }))
                    return false;
                round.votes[sender] = std::move(cast);
                if ((item.vote.flags & wire::agree::objects) != 0) revoke(group, header.number, round, true);
                return true;
            });
        case wire::agree::query:
            for (std::uint32_t member = 0; member < sender; ++member)
                fail(group, member, concat(name_of(received.peer.id), " says so"));
            return true;
        case wire::agree::revoke: revoke(group, header.number, round, false); return true;
        case wire::agree::absent:
            round.votes[sender] = {{wire::agree::is_absent}};
            if (is_awaited && round.voted_at == sender) decide(group, state, {wire::agree::is_absent});
            return true;
        default: return !is_awaited || on_decision(received, group, state);
    }
}

bool Agreements::on_decision(const Received& received, const RankMap& group, State& state) {
    return received.decode_with_data<DecisionHeader>([&](const DecisionHeader& header, Bytes runs) {
        const std::size_t count = runs.size() / sizeof(Run);
        if (header.runs > group.size || !fits(header.first_run, count, header.runs)) return false;
        Decision& decision = state.round().incoming[received.peer.index];
        decision.flags = header.flags;
        decision.runs.resize(header.runs);
        copy_at(TypedBuffer::to_write(memory_of(decision.runs)), header.first_run * sizeof(Run), runs);
        // The same member may send it twice, with the fragments in any order. No run is empty.
        const auto is_missing = [](Run run) { return run.count == 0; };
        if (std::ranges::none_of(decision.runs, is_missing)) decide(group, state, std::move(decision));
        return true;
    });
}

// Other events -------------------------------------------------------------------------------------------------------

void Agreements::on_peer_failure(PeerState& /*peer*/, bool /*is_error*/) {
    for (auto& [id, state] : states_) {
        if (state.running != nullptr) ops_.schedule(*state.running);
    }
}

void Agreements::excuse(State& state) {
    for (Round& round : state.rounds) {
        for (const auto& [peer, header] : std::exchange(round, {}).askers)
            channel_.control.post(peers_.at(peer), wire::agree::absent, header, agreement_flags);
    }
}

void Agreements::on_group_removed(GroupId group) {
    if (const auto found = states_.find(group); found != states_.end()) excuse(found->second);
}

void Agreements::on_closing() {
    for (auto& [id, state] : states_) excuse(state);
}

void Agreements::on_tick() {
    for (auto& [id, state] : states_) {
        if (state.round().is_revoked) revoke_here(*groups_.find(id));
    }
}

bool Agreements::needs_tick() const {
    return std::ranges::any_of(
        states_, [](const auto& entry) { return entry.second.rounds[entry.second.number % 2].is_revoked; });
}

}  // namespace weft::detail
