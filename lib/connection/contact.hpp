#pragma once

#include "base/log.hpp"
#include "base/secrets.hpp"
#include "connection/entrance.hpp"
#include "connection/key.hpp"
#include "protocol/engine.hpp"

#include <weft/connection.hpp>

#include <atomic>
#include <bit>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

// What the stages of a connection have in common. A client's begins as a Dial and a server's as an Applicant, and both
// become a Connection.
namespace weft::detail {

using Instant = std::chrono::steady_clock::time_point;

/// What all the workers of a runtime share for their connections.
struct Reception {
    Reception(Key secret, std::uint32_t most, Log logger) : key(std::move(secret)), limit(most), log(logger) {}

    Key key;
    std::uint32_t limit;  // of each worker's connections
    Log log;
    std::optional<Entrance> entrance;
    std::atomic<std::uint64_t> serial = 1;
};

/// What the contacts of one worker share.
struct Desk {
    using OnJoin = std::function<void(const Join&)>;
    using OnLeave = std::function<void(Peer, const Status&)>;

    Engine& engine;
    const Transport& transport;
    Reception& reception;
    FileDescriptor epoll;
    Secrets secrets = {};
    std::shared_ptr<const OnJoin> on_join = {};  // shared, since a callback may replace itself
    std::shared_ptr<const OnLeave> on_leave = {};
};

/// When a contact must be looked at again. It always is when its line has something.
enum class Pace : std::uint8_t {
    never,
    now_and_then,  // it has a deadline
    soon,          // it waits for the engine
    over,
};

class Contact {
public:
    struct Next {
        Pace pace = Pace::over;
        std::unique_ptr<Contact> successor = {};
    };

    Contact(Desk& desk, Peer id) noexcept : desk_(desk), id_(id) {}
    virtual ~Contact() = default;
    Contact(const Contact&) = delete;
    Contact& operator=(const Contact&) = delete;

    virtual Next advance(Instant now) = 0;

    /// Begins to end in order. False if there is nothing to end that way, and then it must be cut.
    virtual bool leave(Instant /*deadline*/, const Completion& /*completion*/) { return false; }

    /// Tells whoever waits. The contact is destroyed next.
    virtual void cut(const Status& /*status*/) {}

    virtual void explain(Reasons& /*reasons*/) const {}

protected:
    [[nodiscard]] Desk& desk() const noexcept { return desk_; }
    [[nodiscard]] Peer id() const noexcept { return id_; }
    [[nodiscard]] std::uint64_t token() const noexcept { return std::bit_cast<std::uint64_t>(id_); }

private:
    Desk& desk_;
    Peer id_;
};

/// Holds one of the engine's seats.
class Seat {
public:
    /// Throws if the worker has its limit of connections.
    explicit Seat(Desk& desk) : outsiders_(desk.engine.outsiders()) {
        const std::optional<PeerIndex> seat = outsiders_.take_seat(desk.reception.limit);
        if (!seat) fail(Code::refused, "the worker has its limit of ", desk.reception.limit, " connections");
        index = *seat;
    }
    ~Seat() { outsiders_.give_up_seat(index); }
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;

    PeerIndex index = 0;
    PeerState* peer = nullptr;  // once it is admitted

private:
    Outsiders& outsiders_;
};

}  // namespace weft::detail
