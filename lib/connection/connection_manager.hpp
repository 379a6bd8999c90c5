#pragma once

#include "connection/connector.hpp"
#include "connection/stage.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <vector>

namespace weft::detail {

/// Manages one worker's connections to clients and servers. It never blocks, and is used under the worker's lock.
class ConnectionManager {
public:
    /// `has_sockets` is false in a simulation, which may have more workers than the process has file descriptors.
    ConnectionManager(Engine& engine, const Transport& transport, SharedConnectionState& shared, bool has_sockets);

    Peer connect(ServerAddress server, const ConnectOptions& options, Instant deadline);
    void disconnect(Peer peer, Instant deadline, const Completion& completion);

    void explain(Explanation& explanation) const;

    /// Whether `poll` can have anything to do.
    [[nodiscard]] bool is_active() const noexcept { return active_; }

    /// Advances the connections and returns the number of events. Most calls only read the clock.
    std::size_t poll();

    /// Readable when `poll` has work. While `waits_for_engine` holds there may be work without it.
    [[nodiscard]] int descriptor() const noexcept { return context_.epoll.get(); }
    [[nodiscard]] bool waits_for_engine() const noexcept;

    /// The time at which `poll` must next check a connection's deadline.
    [[nodiscard]] Instant next_alarm() const noexcept {
        return on_ticks_.empty() ? Instant::max() : std::max(next_tick_, next_poll_);
    }

    /// Accepts no more clients, and asks every peer to leave.
    void close();

    /// Aborts every remaining connection with this status, and returns their peers.
    std::vector<Peer> abort_all(const Status& status);

    [[nodiscard]] bool empty() const noexcept { return stages_.empty(); }
    [[nodiscard]] ConnectionContext& context() noexcept { return context_; }

private:
    Peer new_id() noexcept { return PeerTable::dynamic_peer(context_.shared.serial++); }
    std::size_t poll_descriptors(Instant now);
    void accept(Instant now);
    void add_pending_accept(FileDescriptor socket, const std::optional<wire::Hello>& hello, Instant now);
    bool drop_oldest_pending_accept();
    bool advance(Peer id, Instant now);
    void erase(Peer id);

    ConnectionContext context_;
    std::uint16_t worker_;
    TcpListener* listener_ = nullptr;  // null once it accepts no more clients
    bool active_ = false;
    bool must_accept_ = false;  // the listener is edge-triggered, and clients may still be queued
    bool warned_ = false;
    Instant next_poll_;
    Instant next_tick_;
    std::map<Peer, std::unique_ptr<ConnectionStage>> stages_;
    std::set<Peer> pending_accepts_;  // the oldest first
    std::set<Peer> on_ticks_;
    std::set<Peer> on_polls_;
};

}  // namespace weft::detail
