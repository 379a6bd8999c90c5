#include "connection/switchboard.hpp"

#include "connection/applicant.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <utility>

namespace weft::detail {
namespace {

// Looking at the sockets is a system call, which would show in the latency of every turn.
constexpr std::chrono::microseconds between_polls{100};
constexpr std::chrono::milliseconds between_ticks{20};

// No connection's peer has these bits.
constexpr std::uint64_t entrance_token = 0;
constexpr std::uint64_t referral_token = 1;

std::vector<Peer> listed(const std::set<Peer>& peers) {
    return {peers.begin(), peers.end()};
}

}  // namespace

Switchboard::Switchboard(Engine& engine, const Transport& transport, Reception& reception, bool has_sockets)
    : desk_{engine, transport, reception,
            has_sockets ? FileDescriptor(epoll_create1(EPOLL_CLOEXEC), "epoll_create1") : FileDescriptor()},
      worker_(engine.peers().home().second.worker()) {
    if (!reception.entrance) return;
    entrance_ = &*reception.entrance;
    active_ = true;
    // By the edge, or a client that cannot be accepted for want of descriptors would keep the worker from sleeping.
    for (const FileDescriptor& socket : entrance_->sockets()) {
        watch_descriptor(descriptor(), socket.get(), EPOLLIN | EPOLLET, entrance_token);
    }
    watch_descriptor(descriptor(), entrance_->bell(worker_), EPOLLIN | EPOLLET, referral_token);
}

Peer Switchboard::connect(ServerAddress server, const ConnectOptions& options, Instant deadline) {
    Notifier::check(options.completion).throw_if_failed();
    const Peer id = new_id();
    contacts_.emplace(id, std::make_unique<Dial>(desk_, id, std::move(server), options, deadline));
    on_polls_.insert(id);
    active_ = true;
    return id;
}

void Switchboard::disconnect(Peer peer, Instant deadline, const Completion& completion) {
    if (!peer.is_connection()) {
        fail(Code::invalid_argument, name_of(peer), " is of this job, and cannot be disconnected");
    }
    Notifier::check(completion).throw_if_failed();
    const auto leaves = [&] {
        const auto found = contacts_.find(peer);
        return found != contacts_.end() && found->second->leave(deadline, completion);
    };
    // One that has been greeted has joined, though this may not have noticed yet.
    if (leaves() || (advance(peer, std::chrono::steady_clock::now()) && leaves())) {
        on_polls_.insert(peer);
        return;
    }
    if (const auto found = contacts_.find(peer); found != contacts_.end()) {
        found->second->cut(failure(Code::cancelled, name_of(peer), " was given up before it had joined"));
        erase(peer);
    }
    Notifier::end_at_once(completion, desk_.engine.callbacks());
}

bool Switchboard::cancel(const Request& request) {
    if (!request.status().pending()) return false;
    const OperationId operation = Notifier::operation_of(request);
    if (static_cast<OperationKind>(operation.kind) != OperationKind::dial) return false;
    const auto peer = std::bit_cast<Peer>(operation.id);
    advance(peer, std::chrono::steady_clock::now());  // it may have joined
    const auto found = contacts_.find(peer);
    if (found == contacts_.end() || dynamic_cast<Dial*>(found->second.get()) == nullptr) return false;
    found->second->cut(given_up(Code::cancelled, name_of(peer)));
    erase(peer);
    return true;
}

void Switchboard::explain(Reasons& reasons) const {
    for (const auto& contact : contacts_) contact.second->explain(reasons);
}

bool Switchboard::waits_for_engine() const noexcept {
    return !on_polls_.empty() || desk_.engine.outsiders().has_failed();
}

std::size_t Switchboard::poll() {
    const Instant now = std::chrono::steady_clock::now();
    if (now < next_poll_) [[likely]] {
        return 0;
    }
    next_poll_ = now + between_polls;
    std::size_t events = poll_descriptors(now);
    const auto advance_each = [&](const std::vector<Peer>& peers) {
        for (const Peer peer : peers) events += advance(peer, now) ? 1U : 0U;
    };
    advance_each(desk_.engine.outsiders().take_failed());
    advance_each(listed(on_polls_));
    if (now >= next_tick_) {
        next_tick_ = now + between_ticks;
        advance_each(listed(on_ticks_));
        if (must_accept_) accept(now);
        desk_.engine.outsiders().sweep();
        active_ = desk_.reception.entrance || !contacts_.empty() || desk_.engine.peers().has_seated();
    }
    return events;
}

std::size_t Switchboard::poll_descriptors(Instant now) {
    std::array<epoll_event, 64> ready;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const auto count = static_cast<std::size_t>(std::max(epoll_wait(descriptor(), ready.data(), ready.size(), 0), 0));
    std::size_t events = 0;
    for (const epoll_event& event : std::span(ready).first(count)) {
        const std::uint64_t token = event.data.u64;
        if (token == entrance_token) {
            accept(now);
        } else if (token != referral_token) {
            events += advance(std::bit_cast<Peer>(token), now) ? 1U : 0U;
        } else if (entrance_ != nullptr) {
            for (Referral& referral : entrance_->take_referrals(worker_)) {
                add_applicant(std::move(referral.socket), referral.hello, now);
            }
        }
    }
    return events;
}

// A crowd is taken a part at a time, so that the first can speak before they have to give way.
void Switchboard::accept(Instant now) {
    must_accept_ = false;
    if (entrance_ == nullptr) return;
    for (const FileDescriptor& listener : entrance_->sockets()) {
        int error = 0;
        for (std::size_t count = 0; count < entrance_->most_waiting() / 4 && error == 0; ++count) {
            const int socket = accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
            if (socket >= 0) {
                add_applicant({socket, "accept4"}, std::nullopt, now);
            } else {
                error = errno;
            }
        }
        must_accept_ = must_accept_ || (error != EAGAIN && error != EINVAL);  // the second once it is closed
        if ((error == EMFILE || error == ENFILE) && !drop_oldest_applicant() && !std::exchange(warned_, true)) {
            desk_.reception.log.warn("cannot accept clients: ", describe_errno(error),
                                     ". Raise the limit on descriptors (ulimit -n).");
        }
    }
}

void Switchboard::add_applicant(FileDescriptor socket, const std::optional<wire::Hello>& hello, Instant now) {
    if (applicants_.size() >= entrance_->most_waiting()) drop_oldest_applicant();
    const Peer id = new_id();
    try {
        contacts_.emplace(id, std::make_unique<Applicant>(desk_, id, std::move(socket), hello, now));
    } catch (const Error& error) {
        desk_.reception.log.info("dropped a client: ", error.what());
        return;
    }
    applicants_.insert(id);
    advance(id, now);
}

bool Switchboard::drop_oldest_applicant() {
    if (applicants_.empty()) return false;
    erase(*applicants_.begin());
    return true;
}

// True if the contact has ended or become another, which the program may be waiting for.
bool Switchboard::advance(Peer id, Instant now) {
    const auto found = contacts_.find(id);
    if (found == contacts_.end()) return false;
    Contact::Next next = found->second->advance(now);
    if (next.pace == Pace::over) {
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
    place_in(on_ticks_, next.pace == Pace::now_and_then);
    place_in(on_polls_, next.pace == Pace::soon);
    // One that has proved the key has a seat, and need not give way.
    if (next.pace == Pace::soon) applicants_.erase(id);
    if (!next.successor) return false;
    found->second = std::move(next.successor);
    return true;
}

void Switchboard::erase(Peer id) {
    for (std::set<Peer>* const peers : {&applicants_, &on_ticks_, &on_polls_}) peers->erase(id);
    contacts_.erase(id);
}

void Switchboard::close() {
    if (Entrance* const entrance = std::exchange(entrance_, nullptr)) {
        entrance->close();
        entrance->take_referrals(worker_);
    }
    std::vector<Peer> peers;
    peers.reserve(contacts_.size());
    for (const auto& contact : contacts_) peers.push_back(contact.first);
    for (const Peer peer : peers) disconnect(peer, Instant::max(), {});
}

std::vector<Peer> Switchboard::cut_all(const Status& status) {
    if (Entrance* const entrance = std::exchange(entrance_, nullptr)) entrance->close();
    std::vector<Peer> peers;
    while (!contacts_.empty()) {
        peers.push_back(contacts_.begin()->first);
        contacts_.begin()->second->cut(status);
        erase(peers.back());
    }
    return peers;
}

}  // namespace weft::detail
