#pragma once

#include "base/instant.hpp"
#include "base/log.hpp"
#include "base/secrets.hpp"
#include "connection/key.hpp"
#include "connection/listener.hpp"
#include "engine/engine.hpp"

#include <weft/connection.hpp>

#include <atomic>
#include <bit>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

// What the stages of a connection have in common. A client starts as a `Connector` and a server as a `PendingAccept`,
// and both become a `Connection`.
namespace weft::detail {

/// The connection state that all workers of a runtime share.
struct SharedConnectionState {
    /// `secret` is that of WEFT_KEY, and is absent if authentication is off.
    SharedConnectionState(std::optional<std::string> secret, std::uint32_t most, Log logger)
        : limit(most), log(logger), secret_(std::move(secret)) {}

    /// Most jobs make no connection, so the key file is read or made only on the first call, which may throw.
    const Key& key() {
        const std::scoped_lock lock(mutex_);
        if (!key_) key_ = secret_ ? Key::given_or_users(*secret_) : Key("");
        return *key_;
    }
    std::uint32_t limit;  // the most connections that each worker may have
    Log log;
    std::optional<TcpListener> listener;
    std::atomic<std::uint64_t> serial = 1;

private:
    std::optional<std::string> secret_;
    std::optional<Key> key_;
    std::mutex mutex_;
};

/// What all connections of one worker share.
struct ConnectionContext {
    using OnJoin = std::function<void(const Join&)>;
    using OnLeave = std::function<void(Peer, const Status&)>;

    Engine& engine;
    const Transport& transport;
    SharedConnectionState& shared;
    FileDescriptor epoll;
    Secrets secrets = {};
    std::shared_ptr<const OnJoin> on_join = {};  // shared, because a callback may replace itself
    std::shared_ptr<const OnLeave> on_leave = {};
};

/// When a stage must be advanced again, besides whenever its control socket is readable.
enum class Recheck : std::uint8_t {
    never,
    periodically,  // it has a deadline to check
    soon,          // it waits for the engine
    finished,
};

/// One connection in one stage of its life. The `ConnectionManager` owns it, and replaces it with its successor.
class ConnectionStage {
public:
    struct Next {
        Recheck recheck = Recheck::finished;
        std::unique_ptr<ConnectionStage> successor = {};
    };

    ConnectionStage(ConnectionContext& context, Peer id) noexcept : context_(context), id_(id) {}
    virtual ~ConnectionStage() = default;
    ConnectionStage(const ConnectionStage&) = delete;
    ConnectionStage& operator=(const ConnectionStage&) = delete;

    virtual Next advance(Instant now) = 0;

    /// Starts an orderly disconnect. Returns false if this stage has none, and the caller must then `abort` it.
    virtual bool leave(Instant /*deadline*/, const Completion& /*completion*/) { return false; }

    /// Fails whatever waits for this connection. The stage is destroyed next.
    virtual void abort(const Status& /*status*/) {}

    virtual void explain(Explanation& /*explanation*/) const {}

protected:
    [[nodiscard]] ConnectionContext& context() const noexcept { return context_; }
    [[nodiscard]] Peer id() const noexcept { return id_; }
    [[nodiscard]] std::uint64_t token() const noexcept { return std::bit_cast<std::uint64_t>(id_); }

private:
    ConnectionContext& context_;
    Peer id_;
};

/// Owns one of the engine's slots for dynamic peers.
class PeerSlot {
public:
    /// Throws if the worker has reached its limit of connections.
    explicit PeerSlot(ConnectionContext& context) : dynamic_peers_(context.engine.dynamic_peers()) {
        const std::optional<PeerIndex> slot = dynamic_peers_.take_slot(context.shared.limit);
        if (!slot) fail(Code::refused, "the worker has its limit of ", context.shared.limit, " connections");
        index = *slot;
    }
    ~PeerSlot() { dynamic_peers_.release_slot(index); }
    PeerSlot(const PeerSlot&) = delete;
    PeerSlot& operator=(const PeerSlot&) = delete;

    PeerIndex index = 0;
    PeerState* peer = nullptr;  // null until the peer is admitted

private:
    DynamicPeers& dynamic_peers_;
};

}  // namespace weft::detail
