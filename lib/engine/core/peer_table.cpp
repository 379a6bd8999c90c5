#include "engine/core/peer_table.hpp"

#include <algorithm>
#include <memory>

namespace weft::detail {

PeerTable::PeerTable(const JobLayout& job, const Transport& transport, const Limits& limits, ErrorQueue& errors)
    : transport_(transport),
      limits_(limits),
      errors_(errors),
      self_(job.self),
      workers_per_rank_(job.workers_per_rank),
      workers_per_host_(job.workers_per_host),
      endpoints_(job.endpoints) {}

[[gnu::noinline]] PeerState& PeerTable::create(PeerIndex index) {
    const EndpointInfo theirs = endpoints_[index];
    PeerState& peer = states_.add(
        std::make_unique<PeerState>(index, peer_at(index), path_to(index, theirs.limits), endpoints_[self_], theirs));
    peer.source = self_;
    if (index != self_) newly_used_.push_back(index);
    return peer;
}

Path PeerTable::path_to(PeerIndex index, const ReceiveLimits& theirs) const noexcept {
    const Path::Destination to{.rma_limit = transport_.rma_limit(index),
                               .can_cancel_rma = transport_.can_cancel_rma(index),
                               .is_local = transport_.is_local(index),
                               .is_self = index == self_,
                               .is_dynamic = index >= size()};
    return {transport_, limits_, theirs, to};
}

PeerState* PeerTable::authenticate_first(std::uint32_t source, std::uint64_t token) {
    const bool is_member = source < size() && token == token_between(endpoints_[source], endpoints_[self_]);
    return is_member ? &create(source) : nullptr;
}

PeerState* PeerTable::find(const GlobalId& id) {
    if (id.first == endpoints_.job()) return id.second.is_connection() ? nullptr : find(id.second);
    // Of several connections to one worker, this takes the oldest of those that accept the most.
    const auto [first, last] = dynamic_by_global_id_.equal_range(id);
    const auto best = std::min_element(first, last, [](const auto& left, const auto& right) {
        return std::pair(left.second->failed(), left.second->openness) <
               std::pair(right.second->failed(), right.second->openness);
    });
    return best != last ? best->second : nullptr;
}

GlobalId PeerTable::global_id_of(const PeerState& peer) const {
    return peer.is_dynamic() ? slots_.at(peer.index)->first : GlobalId(endpoints_.job(), peer.id);
}

Status PeerTable::not_found(Peer peer) const {
    if (index_of(peer) || find_dynamic(peer) != nullptr) {
        return failure(Code::invalid_argument, name_of(peer), " is not a member of this group");
    }
    if (peer.is_connection()) {
        return failure(Code::peer_failed, name_of(peer), " has left, has not joined yet, or is another worker's");
    }
    const std::uint32_t ranks = size() / workers_per_rank_;
    if (peer.rank().value() >= ranks) {
        return failure(Code::invalid_argument, "rank ", peer.rank().value(),
                       " is out of range: the job has ranks 0 to ", ranks - 1);
    }
    return failure(Code::invalid_argument, "worker ", peer.worker(), " is out of range: each rank has workers 0 to ",
                   workers_per_rank_ - 1);
}

Status PeerTable::check_post_slowly(const PeerState* peer, Peer destination, Origin origin) const {
    if (Status status = check_open(origin); !status.done()) return status;
    if (peer == nullptr) return not_found(destination);
    if (peer->failed()) return peer->failure;
    if (peer->openness == Openness::open || (peer->openness == Openness::to_replies && handling == peer->id) ||
        (peer->openness == Openness::to_handlers && origin != Origin::program)) {
        return {};
    }
    return failure(Code::peer_failed, name_of(peer->id),
                   peer->connection.is_established ? " is leaving" : " has not joined yet");
}

void PeerTable::fail(PeerState& peer, std::string_view reason) {
    if (!peer.failed()) end(peer, failure(Code::peer_failed, name_of(peer.id), " has failed: ", reason));
}

void PeerTable::end(PeerState& peer, Status status) {
    if (peer.failed()) return;
    peer.failure = std::move(status);
    newly_failed_.push_back(peer);
}

Peer PeerTable::dynamic_peer(std::uint64_t serial) noexcept {
    constexpr std::uint64_t span = std::uint64_t{1} << Peer::serial_bits;
    constexpr int above_worker = Peer::worker_shift + 16;
    Peer peer;
    peer.bits_ = serial / span << above_worker | 2 * span | serial % span;
    return peer;
}

PeerState& PeerTable::add_dynamic(PeerIndex slot, Peer id, const EndpointInfo& ours, const EndpointInfo& theirs,
                                  Peer in_its_job) {
    ever_had_dynamic_ = true;
    const Path path = path_to(slot, theirs.limits);
    PeerState* state = states_.find(slot);
    if (state != nullptr) {
        std::destroy_at(state);
        std::construct_at(state, slot, id, path, ours, theirs);
    } else {
        state = &states_.add(std::make_unique<PeerState>(slot, id, path, ours, theirs));
    }
    dynamic_[id] = state;  // a client that tries again keeps its id
    slots_[slot] = dynamic_by_global_id_.emplace(GlobalId{theirs.job, in_its_job}, state);
    return *state;
}

void PeerTable::remove_dynamic(const PeerState& peer) noexcept {
    if (find_dynamic(peer.id) == &peer) dynamic_.erase(peer.id);
    dynamic_by_global_id_.erase(slots_.extract(peer.index).mapped());
}

PeerState* PeerTable::in_slot(PeerIndex slot) noexcept {
    return slots_.contains(slot) ? states_.find(slot) : nullptr;
}

[[gnu::noinline]] PeerState* PeerTable::find_dynamic(Peer peer) const noexcept {
    const auto found = dynamic_.find(peer);
    return found != dynamic_.end() ? found->second : nullptr;
}

}  // namespace weft::detail
