#include <weft/worker.hpp>

#include "api/posting.hpp"
#include "local/local_transport.hpp"
#include "progress/callback_scope.hpp"
#include "progress/event_descriptor.hpp"
#include "progress/worker_core.hpp"

#include <algorithm>
#include <functional>

namespace weft {

using detail::Awaited;
using detail::CallbackScope;

namespace {

template <std::predicate Predicate>
bool wait_interruptibly(detail::WorkerCore& core, Awaited awaited, Timeout timeout, Predicate predicate) {
    return detail::wait_on_worker(core, predicate, detail::WaitKind::interruptible, awaited,
                                  detail::deadline_after(timeout));
}

/// The fast path for a wait of a private worker's that has nothing to wait for. The caller holds the lock.
[[gnu::always_inline]] inline bool end_at_once(detail::WorkerCore& core) {
    if (!core.skip_wait()) return false;
    core.turn_if_polling();
    return true;
}

[[gnu::noinline]] bool flush_and_wait(Worker& worker, Timeout timeout) {
    detail::WorkerCore& core = detail::WorkerCore::of(worker);
    CallbackScope::forbid("flush()");

    detail::SpareRequest spare(core);
    worker.flush({.completion = spare.request});
    // An error of the worker ends the wait, as it ends any other. A flush that has ended goes first, since it reports a
    // loss only once.
    const auto ended = [&] {
        if (core.has_pending_error() && core.engine().ops().cancel(spare.request)) core.throw_pending_error();
        return !spare.request.status().pending();
    };
    const bool has_ended = detail::wait_on_worker(core, ended, detail::WaitKind::uninterruptible, Awaited::flush,
                                                  detail::deadline_after(timeout));
    if (!has_ended && worker.cancel(spare.request)) return false;
    spare.request.status().throw_if_failed();
    return true;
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
    if (state == nullptr) {
        const Status absent = peers.not_found(peer);
        detail::fail(absent.code(), absent.message());
    }
    return state->path.eager_limit();
}

std::string Worker::provider_to(Peer peer) const {
    const auto lock = core_->guard();
    const std::optional<detail::PeerIndex> index = core_->engine().peers().index_of(peer);
    const detail::Transport& transport = core_->transport();
    return index && transport.is_local(*index) ? std::string(detail::local::provider_name) : transport.info().provider;
}

Status Worker::status(Peer peer) const {
    const auto lock = core_->guard();
    detail::PeerTable& peers = core_->engine().peers();
    const detail::PeerState* const state = peers.find(peer);
    return state != nullptr ? state->failure : peers.not_found(peer);
}

void Worker::on_error(std::function<void(std::exception_ptr)> callback) {
    core_->set_error_callback(std::move(callback));
}

void Worker::push() {
    core_->push();
}

bool Worker::flush(Timeout timeout) {
    // What was put to a mapping must be visible before the program's next load.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (core_->is_private()) {
        const auto lock = core_->lock_privately();
        if (core_->engine().is_flushed() && end_at_once(*core_)) return true;
    }
    return flush_and_wait(*this, timeout);
}

void Worker::flush(const FlushOptions& options) {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    detail::post_or_finish(*core_, "a flush with no completion", Awaited::flush, options.completion,
                           [&](const Completion& chosen) {
                               const detail::Post call = detail::make_post(chosen, options.timeout);
                               core_->use([&](detail::Engine& engine) { return engine.flush(call); }).throw_if_failed();
                               core_->push();
                           });
}

std::size_t Worker::progress() {
    CallbackScope::forbid("progress()");
    core_->wake_groups();
    const std::size_t events = core_->turn(detail::Caller::program, true);
    if (detail::simulator != nullptr) [[unlikely]] {
        core_->pace_simulated_polling(events != 0);
    }
    core_->throw_pending_error();
    return events;
}

Status Worker::test(const Request& request) {
    progress();
    return request.status();
}

Status Worker::wait(const Request& request, Timeout timeout) {
    if (detail::Notifier::is_done(request) && core_->is_private()) {
        const auto lock = core_->lock_privately();
        if (end_at_once(*core_)) return {};
    }
    wait_interruptibly(*core_, Awaited::operation, timeout, [&] { return !detail::Notifier::is_pending(request); });
    return request.status();
}

Status Worker::wait_all(std::span<const Request> requests, Timeout timeout) {
    const auto is_pending = [](const Request& request) { return detail::Notifier::is_pending(request); };
    auto next = requests.begin();
    const auto have_ended = [&] { return (next = std::find_if(next, requests.end(), is_pending)) == requests.end(); };
    if (!wait_interruptibly(*core_, Awaited::operation, timeout, have_ended)) return Code::pending;
    const auto failed =
        std::ranges::find_if(requests, [](const Request& request) { return !detail::Notifier::is_done(request); });
    return failed != requests.end() ? failed->status() : Status();
}

std::optional<std::size_t> Worker::wait_any(std::span<Request*> requests, Timeout timeout) {
    if (std::ranges::all_of(requests, std::logical_not())) return std::nullopt;
    const auto has_ended = [](const Request* request) {
        return request != nullptr && !detail::Notifier::is_pending(*request);
    };
    if (!wait_interruptibly(*core_, Awaited::operation, timeout,
                            [&] { return std::ranges::any_of(requests, has_ended); }))
        return std::nullopt;
    // A request that ends again as soon as it is reused must not keep the others from being returned.
    const auto first = static_cast<std::ptrdiff_t>(core_->arbitrary_number() % requests.size());
    auto found = std::find_if(requests.begin() + first, requests.end(), has_ended);
    if (found == requests.end()) found = std::ranges::find_if(requests, has_ended);
    *found = nullptr;
    return found - requests.begin();
}

std::uint32_t Worker::host() const noexcept {
    return core_->host();
}

bool Worker::wait(const Counter& counter, std::uint64_t ended, Timeout timeout) {
    const auto have_ended = [&] { return counter.successes() + counter.errors() >= ended; };
    if (!wait_interruptibly(*core_, Awaited::operation, timeout, have_ended)) return false;
    counter.status().throw_if_failed();
    return true;
}

bool Worker::cancel(const Request& request) {
    return core_->use([&](detail::Engine& engine) { return engine.ops().cancel(request); });
}

std::string Worker::explain() const {
    const auto lock = core_->guard();
    core_->engine().set_time(detail::Clock::roughly_now().time_since_epoch());
    std::string text;
    for (const std::string& line : core_->timers().explain().lines()) text += line + '\n';
    return text;
}

void Worker::wake() noexcept {
    core_->sleepers().wake();
}

int Worker::descriptor() {
    return core_->event_descriptor().get();
}

bool Worker::arm() {
    CallbackScope::forbid("arm()");
    core_->wake_groups();
    return core_->event_descriptor().arm();
}

void Worker::start(const ThreadOptions& options) {
    CallbackScope::forbid("start()");
    core_->wake_groups();
    core_->start_thread(options);
}

void Worker::stop() {
    CallbackScope::forbid("stop()");
    core_->stop_thread();
}

Statistics Worker::statistics() const {
    const auto lock = core_->guard();
    return core_->engine().statistics();
}

}  // namespace weft
