#include "local/local_transport.hpp"

#include "base/text.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail::local {
namespace {

using namespace std::chrono_literals;

constexpr unsigned polls_between_housekeeping = 256;
constexpr PollThrottle::Clock::duration liveness_check_period = 90ms;  // a little less than the longest sleep
constexpr std::size_t min_peers_per_check = 8;
constexpr PollThrottle::Clock::duration time_to_check_all = 2s;

}  // namespace

LocalTransport::LocalTransport(std::unique_ptr<Transport> network, std::shared_ptr<const Node> node,
                               std::uint32_t worker, const TransportOptions& options)
    : network_(std::move(network)),
      local_peers_(std::move(node), worker),
      rings_(local_peers_, *this),
      keys_(local_peers_),
      copier_(local_peers_, rings_, keys_),
      rma_(options.rma),
      has_doorbell_(options.wait_descriptor),
      network_has_peers_(!local_peers_.node().is_whole_job()) {
    local_peers_.own().wake_state().closed.store(false);  // a provider that failed to start may have left it set
}

Transport& LocalTransport::active_network() noexcept {
    throttle_.note_activity();
    return *network_;
}

void LocalTransport::add_peer(PeerIndex peer, const Address& address, const Route& route, ConnectionIds ids) {
    network_has_peers_ = true;
    active_network().add_peer(peer, address, route, ids);
}

bool LocalTransport::monitor(PeerIndex peer) {
    LocalPeer* const local_peer = local_peers_.find(peer);
    if (local_peer != nullptr) local_peer->monitored = true;
    return local_peer != nullptr;
}

void LocalTransport::fail_peer(PeerIndex peer) noexcept {
    if (!is_local(peer)) active_network().fail_peer(peer);
}

std::size_t LocalTransport::rma_limit(PeerIndex peer) const noexcept {
    if (!is_local(peer)) return network_->rma_limit(peer);
    const Node& node = local_peers_.node();
    return rma_ && node.process_at(node.index_of(peer)).copy_error == 0 ? Copier::largest : 0;
}

std::byte* LocalTransport::collective_segment(PeerIndex peer, std::uint32_t index) {
    const Node& node = local_peers_.node();
    return is_local(peer) ? node.area_at(node.index_of(peer)).collective_segment(index) : nullptr;
}

std::shared_ptr<std::byte> LocalTransport::map(PeerIndex peer, const MemoryHandle& handle, std::size_t size,
                                               bool is_writable) {
    if (!is_local(peer)) return nullptr;
    const Node& node = local_peers_.node();
    return Heap::map(node.process_at(node.index_of(peer)).segment.handle(), handle, size, is_writable);
}

std::unique_ptr<Registration> LocalTransport::register_for(PeerIndex peer, Bytes memory, Access access) {
    LocalPeer* const local_peer = local_peers_.find(peer);
    if (local_peer == nullptr) return network_->register_for(peer, memory, access);
    if (!is_remote(access)) return nullptr;
    std::unique_ptr<Registration> exposure = keys_.expose(*local_peer, memory);
    if (!exposure) fail(Code::transport_error, "workers on this host may reach only ", most_keys, " buffers at once.");
    return exposure;
}

Status LocalTransport::send(PeerIndex peer, const OutgoingFrame& frame, TransportRequest& operation) {
    LocalPeer* const local_peer = local_peers_.find(peer);
    return local_peer != nullptr ? rings_.send(*local_peer, frame, operation)
                                 : active_network().send(peer, frame, operation);
}

Status LocalTransport::read(PeerIndex peer, RemoteMemory from, std::span<std::byte> into,
                            const Registration* registration, TransportRequest& operation) {
    LocalPeer* const local_peer = local_peers_.find(peer);
    return local_peer != nullptr ? copier_.start(*local_peer, Direction::read, into, from, operation)
                                 : active_network().read(peer, from, into, registration, operation);
}

Status LocalTransport::write(PeerIndex peer, RemoteMemory to, Bytes from, const Registration* registration,
                             TransportRequest& operation) {
    LocalPeer* const local_peer = local_peers_.find(peer);
    if (local_peer == nullptr) return active_network().write(peer, to, from, registration, operation);
    const std::span source(const_cast<std::byte*>(from.data()), from.size());  // the kernel has no const iovec
    return copier_.start(*local_peer, Direction::write, source, to, operation);
}

void LocalTransport::cancel(PeerIndex peer, TransportRequest& operation) noexcept {
    if (is_local(peer)) {
        copier_.cancel(operation);
    } else {
        network_->cancel(peer, operation);
    }
}

void LocalTransport::reap_sends(PeerIndex peer) {
    if (LocalPeer* const local_peer = local_peers_.find(peer)) rings_.end_consumed_sends(*local_peer);
}

std::size_t LocalTransport::poll(TransportEvents& listener) {
    std::size_t events = 0;
    const std::vector<LocalPeer*>& watched = local_peers_.to_poll();
    // NOLINTNEXTLINE(modernize-loop-convert): the list may change
    for (std::size_t index = 0; index < watched.size(); ++index) events += rings_.collect(*watched[index], listener);
    events += copier_.advance();
    if (network_has_peers_ || just_armed_) events += poll_network(listener);
    if (--polls_until_housekeeping_ == 0) [[unlikely]] {
        events += do_housekeeping(listener);
    }
    return events;
}

[[gnu::noinline]] std::size_t LocalTransport::poll_network(TransportEvents& listener) {
    const PollThrottle::Clock::time_point start = PollThrottle::Clock::now();
    if (!std::exchange(just_armed_, false) && !throttle_.is_due(start)) return 0;
    const std::size_t events = network_->poll(listener);
    throttle_.note_poll(start, PollThrottle::Clock::now(), events != 0);
    return events;
}

[[gnu::noinline]] std::size_t LocalTransport::do_housekeeping(TransportEvents& listener) {
    polls_until_housekeeping_ = polls_between_housekeeping;
    local_peers_.sweep();
    const PollThrottle::Clock::time_point now = PollThrottle::Clock::now();
    if (now < next_liveness_check_) return 0;
    const auto passed = std::min(now - next_liveness_check_ + liveness_check_period, time_to_check_all);
    const std::size_t known = local_peers_.known().size();
    const auto due = static_cast<std::size_t>(passed * static_cast<long>(known) / time_to_check_all);
    next_liveness_check_ = now + liveness_check_period;

    std::size_t failed = 0;
    for (std::size_t left = std::min(known, min_peers_per_check + due); left != 0; --left) {
        LocalPeer& local_peer = *local_peers_.known()[next_to_check_++ % local_peers_.known().size()];
        const bool matters = local_peer.monitored || local_peer.sent + local_peer.received != 0;
        if (local_peer.gone || !matters || !local_peers_.has_left(local_peer)) continue;
        declare_failed(local_peer, listener);
        ++failed;
    }
    return failed;
}

// Frames that the peer published before it ended are still delivered, even if it never rang the doorbell.
void LocalTransport::declare_failed(LocalPeer& local_peer, TransportEvents& listener) {
    while (rings_.collect(local_peer, listener) != 0) {
    }
    local_peer.gone = true;
    const Status status = LocalPeers::exit_status(local_peer);
    listener.on_peer_failure(local_peer.peer, status);
    rings_.end_in_place_sends(local_peer, status);
}

WaitSet LocalTransport::wait_set() const noexcept {
    WaitSet set(has_doorbell_ ? local_peers_.doorbell().descriptor() : -1);
    const bool complete = set.complete;
    set.add(network_->wait_set());
    if (!network_has_peers_) set.complete = complete;
    return set;
}

bool LocalTransport::arm() {
    polls_until_housekeeping_ = 1;  // polls are about to be rare
    just_armed_ = true;
    if (has_doorbell_ && !local_peers_.fall_asleep()) return false;
    return !copier_.has_work() && network_->arm();
}

void LocalTransport::shut_down() noexcept {
    keys_.revoke_all();
    copier_.shut_down();
    heap_.close();
    local_peers_.own().wake_state().closed.store(true);
    network_->shut_down();
}

}  // namespace weft::detail::local
