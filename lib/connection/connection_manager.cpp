#include "connection/connection_manager.hpp"

#include "connection/pending_accept.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <utility>

namespace weft::detail {
namespace {

// Polling the sockets is a system call, which would add to the latency if every turn made it.
constexpr std::chrono::microseconds between_polls{100};
constexpr std::chrono::milliseconds between_ticks{20};

// Other epoll tokens are the bits of a connection's `Peer`, which are never 0 or 1.
constexpr std::uint64_t listener_token = 0;
constexpr std::uint64_t handoff_token = 1;

std::vector<Peer> listed(const std::set<Peer>& peers) {
    return {peers.begin(), peers.end()};
}

}  // namespace

ConnectionManager::ConnectionManager(Engine& engine, const Transport& transport, SharedConnectionState& shared,
                                     bool has_sockets)
    : context_{engine, transport, shared,
               has_sockets ? FileDescriptor(epoll_create1(EPOLL_CLOEXEC), "epoll_create1") : FileDescriptor()},
      worker_(engine.peers().global_id().second.worker()) {
    if (!shared.listener) return;
    listener_ = &*shared.listener;
    active_ = true;
    // Edge-triggered, or a client that cannot be accepted for lack of descriptors would keep the worker from sleeping.
    for (const FileDescriptor& socket : listener_->sockets()) {
        watch_descriptor(descriptor(), socket.get(), EPOLLIN | EPOLLET, listener_token);
    }
    watch_descriptor(descriptor(), listener_->doorbell(worker_), EPOLLIN | EPOLLET, handoff_token);
}

Peer ConnectionManager::connect(ServerAddress server, const ConnectOptions& options, Instant deadline) {
    Notifier::check(options.completion).throw_if_failed();
    context_.engine.dynamic_peers().prepare();
    const Peer id = new_id();
    stages_.emplace(id, std::make_unique<Connector>(context_, id, std::move(server), options, deadline));
    on_polls_.insert(id);
    active_ = true;
    return id;
}

void ConnectionManager::disconnect(Peer peer, Instant deadline, const Completion& completion) {
    if (!peer.is_connection()) {
        fail(Code::invalid_argument, name_of(peer), " is of this job, and cannot be disconnected");
    }
    Notifier::check(completion).throw_if_failed();
    const auto leaves = [&] {
        const auto found = stages_.find(peer);
        return found != stages_.end() && found->second->leave(deadline, completion);
    };
    // A peer whose first frame has arrived has joined, even if its stage has not advanced yet. So advance it first.
    if (leaves() || (advance(peer, std::chrono::steady_clock::now()) && leaves())) {
        on_polls_.insert(peer);
        return;
    }
    if (const auto found = stages_.find(peer); found != stages_.end()) {
        found->second->abort(failure(Code::cancelled, name_of(peer), " was given up before it had joined"));
        erase(peer);
    }
    context_.engine.ops().complete_at_once(completion);
}

void ConnectionManager::explain(Explanation& explanation) const {
    for (const auto& stage : stages_) stage.second->explain(explanation);
}

bool ConnectionManager::waits_for_engine() const noexcept {
    return !on_polls_.empty() || context_.engine.dynamic_peers().has_failed();
}

std::size_t ConnectionManager::poll() {
    const Instant now = std::chrono::steady_clock::now();
    if (now < next_poll_) [[likely]] {
        return 0;
    }
    next_poll_ = now + between_polls;
    std::size_t events = poll_descriptors(now);
    const auto advance_each = [&](const std::vector<Peer>& peers) {
        for (const Peer peer : peers) events += advance(peer, now) ? 1U : 0U;
    };
    advance_each(context_.engine.dynamic_peers().take_failed());
    advance_each(listed(on_polls_));
    if (now >= next_tick_) {
        next_tick_ = now + between_ticks;
        advance_each(listed(on_ticks_));
        if (must_accept_) accept(now);
        context_.engine.dynamic_peers().sweep();
        active_ = context_.shared.listener || !stages_.empty() || context_.engine.peers().has_dynamic();
    }
    return events;
}

std::size_t ConnectionManager::poll_descriptors(Instant now) {
    std::array<epoll_event, 64> ready;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const auto count = static_cast<std::size_t>(std::max(epoll_wait(descriptor(), ready.data(), ready.size(), 0), 0));
    std::size_t events = 0;
    for (const epoll_event& event : std::span(ready).first(count)) {
        const std::uint64_t token = event.data.u64;
        if (token == listener_token) {
            accept(now);
        } else if (token != handoff_token) {
            events += advance(std::bit_cast<Peer>(token), now) ? 1U : 0U;
        } else if (listener_ != nullptr) {
            for (Handoff& handoff : listener_->take_handoffs(worker_)) {
                add_pending_accept(std::move(handoff.socket), handoff.hello, now);
            }
        }
    }
    return events;
}

// A burst of clients is accepted in batches, so that the first can authenticate before later ones push them out.
void ConnectionManager::accept(Instant now) {
    must_accept_ = false;
    if (listener_ == nullptr) return;
    for (const FileDescriptor& listening : listener_->sockets()) {
        int error = 0;
        for (std::size_t count = 0; count < listener_->max_pending_accepts() / 4 && error == 0; ++count) {
            const int socket = accept4(listening.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
            if (socket >= 0) {
                add_pending_accept({socket, "accept4"}, std::nullopt, now);
            } else {
                error = errno;
            }
        }
        must_accept_ = must_accept_ || (error != EAGAIN && error != EINVAL);  // EINVAL: the listener is closed
        if ((error == EMFILE || error == ENFILE) && !drop_oldest_pending_accept() && !std::exchange(warned_, true)) {
            context_.shared.log.warn("cannot accept clients: ", describe_errno(error),
                                     ". Raise the limit on descriptors (ulimit -n).");
        }
    }
}

void ConnectionManager::add_pending_accept(FileDescriptor socket, const std::optional<wire::Hello>& hello,
                                           Instant now) {
    if (pending_accepts_.size() >= listener_->max_pending_accepts()) drop_oldest_pending_accept();
    const Peer id = new_id();
    try {
        stages_.emplace(id, std::make_unique<PendingAccept>(context_, id, std::move(socket), hello, now));
    } catch (const Error& error) {
        context_.shared.log.info("dropped a client: ", error.what());
        return;
    }
    pending_accepts_.insert(id);
    advance(id, now);
}

bool ConnectionManager::drop_oldest_pending_accept() {
    if (pending_accepts_.empty()) return false;
    erase(*pending_accepts_.begin());
    return true;
}

// Returns true if the stage has ended or been replaced by its successor, which the program may be waiting for.
bool ConnectionManager::advance(Peer id, Instant now) {
    const auto found = stages_.find(id);
    if (found == stages_.end()) return false;
    ConnectionStage::Next next = found->second->advance(now);
    if (next.recheck == Recheck::finished) {
        erase(id);
        return true;
    }
    const auto place_in = [id](std::set<Peer>& peers, bool belongs) {
        if (belongs) {
            peers.insert(id);
        } else {
            peers.erase(id);
        }
    };
    place_in(on_ticks_, next.recheck == Recheck::periodically);
    place_in(on_polls_, next.recheck == Recheck::soon);
    // A client that has authenticated holds a peer slot, and is no longer dropped to make room for new ones.
    if (next.recheck == Recheck::soon) pending_accepts_.erase(id);
    if (!next.successor) return false;
    found->second = std::move(next.successor);
    return true;
}

void ConnectionManager::erase(Peer id) {
    for (std::set<Peer>* const peers : {&pending_accepts_, &on_ticks_, &on_polls_}) peers->erase(id);
    stages_.erase(id);
}

void ConnectionManager::close() {
    if (TcpListener* const listener = std::exchange(listener_, nullptr)) {
        listener->close();
        listener->take_handoffs(worker_);
    }
    std::vector<Peer> peers;
    peers.reserve(stages_.size());
    for (const auto& stage : stages_) peers.push_back(stage.first);
    for (const Peer peer : peers) disconnect(peer, Instant::max(), {});
}

std::vector<Peer> ConnectionManager::abort_all(const Status& status) {
    if (TcpListener* const listener = std::exchange(listener_, nullptr)) listener->close();
    std::vector<Peer> peers;
    while (!stages_.empty()) {
        peers.push_back(stages_.begin()->first);
        stages_.begin()->second->abort(status);
        erase(peers.back());
    }
    return peers;
}

}  // namespace weft::detail
