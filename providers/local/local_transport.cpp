#include "local/local_transport.hpp"

#include "base/text.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail::local {
namespace {

using namespace std::chrono_literals;

constexpr unsigned polls_between_housekeeping = 256;
constexpr Pacer::Clock::duration time_between_roll_calls = 90ms;  // a little less than the longest sleep
constexpr std::size_t least_in_roll_call = 8;
constexpr Pacer::Clock::duration time_to_call_all = 2s;

}  // namespace

LocalTransport::LocalTransport(std::unique_ptr<Transport> network, std::shared_ptr<const Node> node,
                               std::uint32_t worker, const TransportOptions& options)
    : network_(std::move(network)),
      neighbours_(std::move(node), worker),
      post_(neighbours_, *this),
      keys_(neighbours_),
      copier_(neighbours_, post_, keys_),
      rma_(options.rma),
      has_bell_(options.wait_descriptor),
      network_has_peers_(!neighbours_.all().is_whole_job()) {
    neighbours_.own().door().closed.store(false);  // a provider that failed to start may have had this place
}

Transport& LocalTransport::stirred_network() noexcept {
    pacer_.stir();
    return *network_;
}

void LocalTransport::add_peer(PeerIndex peer, const Address& address, const Route& route, Pairing pairing) {
    network_has_peers_ = true;
    stirred_network().add_peer(peer, address, route, pairing);
}

bool LocalTransport::monitor(PeerIndex peer) {
    Neighbour* const neighbour = neighbours_.find(peer);
    if (neighbour != nullptr) neighbour->minded = true;
    return neighbour != nullptr;
}

void LocalTransport::abandon_peer(PeerIndex peer) noexcept {
    if (!is_local(peer)) stirred_network().abandon_peer(peer);
}

std::size_t LocalTransport::rma_limit(PeerIndex peer) const noexcept {
    if (!is_local(peer)) return network_->rma_limit(peer);
    const Node& all = neighbours_.all();
    return rma_ && all.process_at(all.place_of(peer)).copy_error == 0 ? Copier::largest : 0;
}

std::unique_ptr<Registration> LocalTransport::register_for(PeerIndex peer, Bytes memory, Access access) {
    Neighbour* const neighbour = neighbours_.find(peer);
    if (neighbour == nullptr) return network_->register_for(peer, memory, access);
    if (!is_remote(access)) return nullptr;
    std::unique_ptr<Registration> exposure = keys_.expose(*neighbour, memory);
    if (!exposure) fail(Code::transport_error, "workers on this host may reach only ", most_keys, " buffers at once.");
    return exposure;
}

Status LocalTransport::send(PeerIndex peer, const Departure& frame, Operation& operation) {
    Neighbour* const neighbour = neighbours_.find(peer);
    return neighbour != nullptr ? post_.send(*neighbour, frame, operation)
                                : stirred_network().send(peer, frame, operation);
}

Status LocalTransport::read(PeerIndex peer, RemoteMemory from, std::span<std::byte> into,
                            const Registration* registration, Operation& operation) {
    Neighbour* const neighbour = neighbours_.find(peer);
    return neighbour != nullptr ? copier_.start(*neighbour, Direction::read, into, from, operation)
                                : stirred_network().read(peer, from, into, registration, operation);
}

Status LocalTransport::write(PeerIndex peer, RemoteMemory to, Bytes from, const Registration* registration,
                             Operation& operation) {
    Neighbour* const neighbour = neighbours_.find(peer);
    if (neighbour == nullptr) return stirred_network().write(peer, to, from, registration, operation);
    const std::span source(const_cast<std::byte*>(from.data()), from.size());  // the kernel has no const iovec
    return copier_.start(*neighbour, Direction::write, source, to, operation);
}

std::size_t LocalTransport::poll(Listener& listener) {
    std::size_t events = 0;
    for (Neighbour* const neighbour : neighbours_.to_poll()) events += post_.collect(*neighbour, listener);
    events += copier_.advance();
    if (network_has_peers_ || just_armed_) events += poll_network(listener);
    if (--polls_until_housekeeping_ == 0) [[unlikely]] {
        events += keep_house(listener);
    }
    return events;
}

[[gnu::noinline]] std::size_t LocalTransport::poll_network(Listener& listener) {
    const Pacer::Clock::time_point start = Pacer::Clock::now();
    if (!std::exchange(just_armed_, false) && !pacer_.is_due(start)) return 0;
    const std::size_t events = network_->poll(listener);
    pacer_.note_poll(start, Pacer::Clock::now(), events != 0);
    return events;
}

[[gnu::noinline]] std::size_t LocalTransport::keep_house(Listener& listener) {
    polls_until_housekeeping_ = polls_between_housekeeping;
    neighbours_.sweep();
    const Pacer::Clock::time_point now = Pacer::Clock::now();
    if (now < next_roll_call_) return 0;
    const auto passed = std::min(now - next_roll_call_ + time_between_roll_calls, time_to_call_all);
    const std::size_t known = neighbours_.known().size();
    const auto due = static_cast<std::size_t>(passed * static_cast<long>(known) / time_to_call_all);
    next_roll_call_ = now + time_between_roll_calls;

    std::size_t buried = 0;
    for (std::size_t left = std::min(known, least_in_roll_call + due); left != 0; --left) {
        Neighbour& neighbour = *neighbours_.known()[next_to_call_++ % neighbours_.known().size()];
        const bool matters = neighbour.minded || neighbour.sent + neighbour.received != 0;
        if (neighbour.gone || !matters || !neighbours_.has_left(neighbour)) continue;
        bury(neighbour, listener);
        ++buried;
    }
    return buried;
}

// What it had published still counts, though it may not have rung.
void LocalTransport::bury(Neighbour& neighbour, Listener& listener) {
    while (post_.collect(neighbour, listener) != 0) {
    }
    neighbour.gone = true;
    const Status status = Neighbours::departure(neighbour);
    listener.on_peer_failure(neighbour.peer, status);
    post_.end_loans(neighbour, status);
}

WaitSet LocalTransport::wait_set() const noexcept {
    WaitSet set(has_bell_ ? neighbours_.bell().descriptor() : -1);
    const bool complete = set.complete;
    set.add(network_->wait_set());
    if (!network_has_peers_) set.complete = complete;
    return set;
}

bool LocalTransport::arm() {
    polls_until_housekeeping_ = 1;  // polls are about to be rare
    just_armed_ = true;
    if (has_bell_ && !neighbours_.fall_asleep()) return false;
    return !copier_.has_work() && network_->arm();
}

void LocalTransport::shut_down() noexcept {
    keys_.revoke_all();
    copier_.shut_down();
    neighbours_.own().door().closed.store(true);
    network_->shut_down();
}

}  // namespace weft::detail::local
