#include <weft/worker.hpp>

#include "runtime/callback_scope.hpp"
#include "runtime/event_descriptor.hpp"
#include "runtime/waiting.hpp"
#include "runtime/worker_core.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace weft {

using detail::CallbackScope;
using detail::Origin;
using detail::WaitKind;
using detail::WorkerCore;

namespace {

template <std::predicate Predicate>
bool wait_alone(WorkerCore& core, Predicate predicate, Timeout timeout, WaitKind kind) {
    Worker* const worker = &core.worker();
    return detail::wait_for({&worker, 1}, predicate, detail::deadline_after(timeout), kind);
}

// Handlers run while a send waits, and may change or free what it was given. So it goes on with a copy, if the payload
// is small; a large one is read in place in any case.
[[gnu::noinline]] Status post_patiently(WorkerCore& core, Peer peer, HandlerId handler, Parts parts,
                                        const SendOptions& options) {
    std::array<std::byte, wire::largest_frame_limit> room;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    Bytes copy;
    if (const std::size_t size = detail::total_size(parts); size <= core.worker().eager_limit(peer)) {
        std::byte* next = room.data();
        for (const Bytes part : parts) next = std::copy(part.begin(), part.end(), next);
        copy = {room.data(), size};
        parts = {&copy, 1};
    }
    Status status;
    const auto accepted = [&] {
        return !(status = core.try_send(peer, handler, parts, options, Origin::outside)).retry();
    };
    wait_alone(core, accepted, forever, WaitKind::inside);
    return status;
}

void post(WorkerCore& core, Peer peer, HandlerId handler, Parts parts, const SendOptions& options, Origin origin) {
    const Status status = core.try_send(peer, handler, parts, options, origin);
    if (!status.retry()) [[likely]] {
        status.throw_if_failed();
    } else if (origin == Origin::outside) {
        post_patiently(core, peer, handler, parts, options).throw_if_failed();
    } else {
        detail::fail(
            Code::backlog_full, "a handler's message to ", detail::name_of(peer),
            " was not sent: the backlog is full. Use try_send and keep surplus work in a queue of your own, or "
            "raise WEFT_BACKLOG.");
    }
}

std::uint64_t collective(WorkerCore& core, detail::Purpose purpose, std::uint64_t value) {
    const auto ended = [&] { return core.step_collective(purpose, {value, 0}); };
    wait_alone(core, ended, forever, WaitKind::open);
    const auto lock = core.guard();
    core.engine().collective().take_outcome().throw_if_failed();
    return core.engine().collective().result()[0];
}

}  // namespace

Peer Worker::self() const noexcept {
    const detail::PeerTable& peers = core_->engine().peers();
    return peers.peer_at(peers.self());
}

std::size_t Worker::eager_limit(Peer peer) const {
    const auto lock = core_->guard();
    detail::PeerTable& peers = core_->engine().peers();
    const detail::PeerState* const state = peers.find(peer);
    if (state == nullptr) detail::fail(Code::invalid_argument, peers.no_such(peer).message());
    return wire::eager_limit(state->body_limit);
}

void Worker::add_handler(HandlerId id, detail::Shape shape, std::unique_ptr<detail::Handler> handler,
                         HandlerOptions options) {
    const auto lock = core_->guard();
    core_->engine().handlers().add(id, {shape, std::move(handler), std::move(options)});
}

void Worker::remove_handler(HandlerId id) {
    CallbackScope::forbid("off()");
    const auto lock = core_->guard();
    core_->engine().handlers().remove(id);
}

void Worker::on_error(std::function<void(std::exception_ptr)> callback) {
    core_->set_error_callback(std::move(callback));
}

void Worker::send(Peer peer, Message<Bytes> message, Parts parts, const SendOptions& options) {
    const Origin origin = CallbackScope::origin();
    const std::size_t size = detail::total_size(parts);
    if (size <= wire::eager_limit(wire::body_limit(wire::least_frame_limit)) || origin == Origin::handler ||
        detail::Notifier::wanted(options.completion) || size <= eager_limit(peer)) [[likely]] {
        post(*core_, peer, message.id, parts, options, origin);
        return;
    }
    Request request;
    post(*core_, peer, message.id, parts, {options.immediate, request}, origin);
    const auto ended = [&] { return !request.status().pending(); };
    wait_alone(*core_, ended, forever, WaitKind::inside);
    request.status().throw_if_failed();
}

Status Worker::try_send(Peer peer, Message<Bytes> message, Parts parts, const SendOptions& options) {
    return core_->try_send(peer, message.id, parts, options, CallbackScope::origin());
}

void Worker::push() {
    core_->push();
}

bool Worker::flush(Timeout timeout) {
    CallbackScope::forbid("flush()");
    {
        const auto lock = core_->guard();
        core_->engine().begin_flush();
    }
    Status status;
    wait_until([&] { return !(status = core_->engine().flush_status()).pending(); }, timeout);
    status.throw_if_failed();
    return status.done();
}

std::size_t Worker::progress() {
    CallbackScope::forbid("progress()");
    const std::size_t events = core_->turn(detail::Caller::program, true);
    core_->throw_fault();
    return events;
}

Status Worker::test(const Request& request) {
    progress();
    return request.status();
}

Status Worker::wait(const Request& request, Timeout timeout) {
    wait_until([&] { return !request.status().pending(); }, timeout);
    return request.status();
}

bool Worker::wait(const Counter& counter, std::uint64_t ended, Timeout timeout) {
    return wait_until([&] { return counter.successes() + counter.errors() >= ended; }, timeout);
}

void Worker::wake() noexcept {
    core_->sleepers().wake();
}

int Worker::descriptor() {
    return core_->event_descriptor().get();
}

bool Worker::arm() {
    CallbackScope::forbid("arm()");
    return core_->event_descriptor().arm();
}

void Worker::start(const ThreadOptions& options) {
    CallbackScope::forbid("start()");
    core_->start_thread(options);
}

void Worker::stop() {
    CallbackScope::forbid("stop()");
    core_->stop_thread();
}

void Worker::barrier() {
    collective(*core_, detail::Purpose::barrier, 0);
}

void Worker::quiesce() {
    collective(*core_, detail::Purpose::quiesce, 0);
}

std::uint64_t Worker::sum_integers(std::uint64_t value) {
    return collective(*core_, detail::Purpose::sum_integers, value);
}

double Worker::sum_reals(double value) {
    return std::bit_cast<double>(collective(*core_, detail::Purpose::sum_reals, std::bit_cast<std::uint64_t>(value)));
}

Statistics Worker::statistics() const {
    const auto lock = core_->guard();
    return core_->engine().statistics();
}

}  // namespace weft
