#include "local/local_peers.hpp"

#include "base/text.hpp"

#include <bit>
#include <cerrno>
#include <csignal>
#include <utility>

namespace weft::detail::local {

LocalPeer::LocalPeer(const Node& node, LocalIndex own, LocalIndex theirs) noexcept
    : local_index(theirs),
      peer(node.peer_at(theirs)),
      area(node.area_at(theirs)),
      in(node.area_at(own).ring_from(theirs)),
      out(area.ring_from(own)),
      in_mask(node.area_at(own).layout().slots - 1),
      out_mask(area.layout().slots - 1),
      frame_limit(area.layout().frame_limit) {}

LocalPeers::LocalPeers(std::shared_ptr<const Node> node, std::uint32_t worker)
    : node_(std::move(node)),
      own_index_(node_->own_index(worker)),
      own_(node_->area_at(own_index_)),
      states_(node_->size()) {}

LocalPeer& LocalPeers::create(LocalIndex local_index) {
    states_[local_index] = std::make_unique<LocalPeer>(*node_, own_index_, local_index);
    return *known_.emplace_back(states_[local_index].get());
}

void LocalPeers::signal_peer(const LocalPeer& local_peer) const noexcept {
    local_peer.area.pending_senders()[own_index_ / 64].fetch_or(std::uint64_t{1} << (own_index_ % 64));
    if (local_peer.area.wake_state().state.exchange(WakeState::State::rung) == WakeState::State::asleep) {
        doorbell().ring(node_->doorbell_at(local_peer.local_index));
    }
}

void LocalPeers::watch_pending_senders() {
    own_.wake_state().state.store(WakeState::State::awake);
    LocalIndex first = 0;
    for (std::atomic<std::uint64_t>& word : own_.pending_senders()) {
        for (std::uint64_t bits = word.load() != 0 ? word.exchange(0) : 0; bits != 0; bits &= bits - 1) {
            const LocalIndex local_index = first + static_cast<LocalIndex>(std::countr_zero(bits));
            if (local_index >= states_.size()) break;
            LocalPeer& sender = at(local_index);
            sender.recent = true;
            if (sender.watched || sender.gone) continue;
            watched_.push_back(&sender);
            sender.watched = true;
            sender.in.watched.store(true, std::memory_order_relaxed);
        }
        first += 64;
    }
}

bool LocalPeers::unwatch(LocalPeer& local_peer) noexcept {
    local_peer.in.watched.store(false);
    local_peer.watched = !local_peer.gone && (local_peer.has_arrival() || local_peer.has_consumed_send());
    if (local_peer.watched) local_peer.in.watched.store(true, std::memory_order_relaxed);
    return !local_peer.watched;
}

void LocalPeers::sweep() noexcept {
    constexpr std::size_t kept_when_idle = 4;
    std::size_t count = watched_.size();
    std::erase_if(watched_, [&](LocalPeer* local_peer) {
        const bool dropped =
            !std::exchange(local_peer->recent, false) && count > kept_when_idle && unwatch(*local_peer);
        if (dropped) --count;
        return dropped;
    });
}

bool LocalPeers::fall_asleep() noexcept {
    std::erase_if(watched_, [](LocalPeer* local_peer) { return unwatch(*local_peer); });
    if (!watched_.empty()) return false;
    const bool had_rung = doorbell().drain();
    WakeState::State state = WakeState::State::awake;
    if (own_.wake_state().state.compare_exchange_strong(state, WakeState::State::asleep) ||
        state == WakeState::State::asleep) {
        return true;
    }
    if (had_rung) doorbell().ring_own();  // another thread may be asleep on it
    return false;
}

void LocalPeers::wake_self() const noexcept {
    std::atomic<WakeState::State>& state = own_.wake_state().state;
    if (state.load() == WakeState::State::asleep &&
        state.exchange(WakeState::State::rung) == WakeState::State::asleep) {
        doorbell().ring_own();
    }
}

// Neither test suffices alone: a child of a bare clone() keeps the doorbell open, and a zombie keeps its pid.
bool LocalPeers::has_left(const LocalPeer& local_peer) const noexcept {
    const pid_t process = node_->process_at(local_peer.local_index).segment.handle().process;
    return local_peer.area.wake_state().closed.load() || (kill(process, 0) != 0 && errno == ESRCH) ||
           Doorbell::is_gone(node_->doorbell_at(local_peer.local_index));
}

Status LocalPeers::exit_status(const LocalPeer& local_peer) {
    return failure(Code::transport_error,
                   local_peer.area.wake_state().closed.load() ? "it has shut down" : "its process has ended");
}

}  // namespace weft::detail::local
