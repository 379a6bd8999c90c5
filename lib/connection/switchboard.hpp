#pragma once

#include "connection/contact.hpp"
#include "connection/dial.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <vector>

namespace weft::detail {

/// One worker's clients and servers. It never blocks, and is used under the worker's lock, like the engine.
class Switchboard {
public:
    /// A simulated worker has no sockets, and there may be more of them than descriptors.
    Switchboard(Engine& engine, const Transport& transport, Reception& reception, bool has_sockets);

    Peer connect(ServerAddress server, const ConnectOptions& options, Instant deadline);
    void disconnect(Peer peer, Instant deadline, const Completion& completion);

    /// True if the request follows a `connect` of this worker's, which has now ended.
    bool cancel(const Request& request);
    void explain(Reasons& reasons) const;

    /// Whether `poll` can have anything to do.
    [[nodiscard]] bool is_active() const noexcept { return active_; }

    /// Returns how many things happened. Most calls only read the clock.
    std::size_t poll();

    /// Readable when `poll` has something to do, unless it `waits_for_engine`.
    [[nodiscard]] int descriptor() const noexcept { return desk_.epoll.get(); }
    [[nodiscard]] bool waits_for_engine() const noexcept;

    /// When `poll` has something to do by the clock.
    [[nodiscard]] Instant next_alarm() const noexcept {
        return on_ticks_.empty() ? Instant::max() : std::max(next_tick_, next_poll_);
    }

    /// Accepts no more clients, and asks every peer to leave.
    void close();

    /// Ends whatever is left. Returns whom that was with.
    std::vector<Peer> cut_all(const Status& status);

    [[nodiscard]] bool empty() const noexcept { return contacts_.empty(); }
    [[nodiscard]] Desk& desk() noexcept { return desk_; }

private:
    Peer new_id() noexcept { return PeerTable::connection(desk_.reception.serial++); }
    std::size_t poll_descriptors(Instant now);
    void accept(Instant now);
    void add_applicant(FileDescriptor socket, const std::optional<wire::Hello>& hello, Instant now);
    bool drop_oldest_applicant();
    bool advance(Peer id, Instant now);
    void erase(Peer id);

    Desk desk_;
    std::uint16_t worker_;
    Entrance* entrance_ = nullptr;  // while it accepts
    bool active_ = false;
    bool must_accept_ = false;  // the listening sockets tell of a client only once
    bool warned_ = false;
    Instant next_poll_;
    Instant next_tick_;
    std::map<Peer, std::unique_ptr<Contact>> contacts_;
    std::set<Peer> applicants_;  // the oldest first
    std::set<Peer> on_ticks_;
    std::set<Peer> on_polls_;
};

}  // namespace weft::detail
