#include "progress/worker_core.hpp"

#include "base/quantity.hpp"
#include "progress/event_descriptor.hpp"
#include "progress/progress_thread.hpp"
#include "progress/thread_fence.hpp"
#include "progress/waiting.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail {
namespace {

// The inline send takes no lock. So a worker that needs its lock exposes this cursor instead, which is always full
// and sends every message down the locked path.
constinit Cursor no_cursor{};

constexpr std::size_t most_spare_requests = 16;

/// Reads the transport's clock, which is the adapter's, the host's or a simulation's.
class TransportStamper final : public Stamper {
public:
    explicit TransportStamper(Transport& transport) noexcept : transport_(transport) {}
    [[nodiscard]] TimeSource source() const noexcept override { return *transport_.info().timestamps; }
    [[nodiscard]] Timestamp stamp(Moment moment) noexcept override { return {transport_.now(), source(), moment}; }

private:
    Transport& transport_;
};

}  // namespace

WorkerCore::WorkerCore(std::unique_ptr<Transport> transport, const Limits& limits, const JobLayout& job,
                       SharedConnectionState& connection_state, WaitSettings wait_settings, bool shared)
    : worker_(*this),
      transport_(std::move(transport)),
      engine_(*transport_, limits, job, connection_state.log),
      connection_manager_(engine_, *transport_, connection_state, simulator == nullptr),
      timers_(engine_, connection_manager_, *transport_),
      log_(connection_state.log),
      wait_settings_(wait_settings),
      shared_(shared),
      can_bias_(!wait_settings.has_helper || can_fence_all_threads()) {
    if (!can_bias_) engine_.lock().forbid_bias();
    worker_.rank_map_ = engine_.groups().job();
    if (transport_->info().timestamps) {
        stamper_ = std::make_unique<TransportStamper>(*transport_);
        engine_.set_stamper(*stamper_);
    }
    spare_requests_.reserve(most_spare_requests);
    set_threaded(false, false);
    if (simulator != nullptr) simulator->register_worker(*this);
}

WorkerCore::~WorkerCore() {
    if (simulator != nullptr) simulator->unregister_worker(*this);
    if (simulator != nullptr && simulator->is_over()) log_ = Log();
    stop_thread();
    if (!engine_.is_shut_down() && engine_.has_undelivered()) {
        log_.warn("the runtime was destroyed without close(), and messages that had not left are lost");
    }
    shut_down(false);
    for (Group* const group : groups_) group->core_ = nullptr;
    *anchor_ = nullptr;
    while (!engine_.errors().empty()) log_.warn("an error was never reported: ", message_of(engine_.errors().take()));
}

void WorkerCore::take_plain_lock() noexcept {
    lock_.lock();
    lock_engine();
}

// Another worker's handler may not take the lock. Its call is refused before it touches the buffer.
bool WorkerCore::is_on_device(Bytes buffer, MemoryType said) {
    if (HostRanges::is_always_host(buffer.data())) return false;
    if (is_foreign()) return true;
    const auto lock = take_lock();
    return engine_.devices().holds(buffer, said);
}

Status WorkerCore::refuse_foreign() {
    return failure(Code::invalid_argument,
                   "a handler on a progress thread, or of a shared worker, may use only its own worker");
}

void WorkerCore::throw_foreign() {
    refuse_foreign().throw_if_failed();
}

void WorkerCore::wake_other_threads() noexcept {
    // A sleeping thread chose its wake-up time before any new deadline existed.
    const Ops& ops = engine_.ops();
    if (std::exchange(deadlines_seen_, ops.deadlines_set()) != ops.deadlines_set() &&
        Instant(ops.next_deadline()) - Clock::now() < longest_sleep(Idle::sleep, {})) {
        sleepers_.wake();
    }
    if (in_turn_) return;
    // The call may have ended an operation that another thread waits for. A call from a predicate wakes nobody, because
    // it would keep its own thread from ever sleeping.
    if (shared_ && CallbackScope::origin() == Origin::program) sleepers_.wake();
    if (!threaded_) return;
    const bool is_idle = engine_.idle(handlers_on_thread_) == Idle::sleep;
    note_activity(is_idle ? sent : sent | left_unsent);
}

std::unique_ptr<Group> WorkerCore::add_group(std::shared_ptr<const RankMap> rank_map) {
    std::unique_ptr<Group> group(new Group(*this));
    engine_.add_group(rank_map);
    group->cursors_ = worker_.cursors_;
    group->span_cursors_ = worker_.span_cursors_;
    group->prefix_ = subject_of(rank_map->id, 0);
    group->rank_map_ = std::move(rank_map);
    groups_.insert(group.get());
    return group;
}

void WorkerCore::hand_over_groups() {
    use([](Engine& engine) { engine.groups().hand_over(); });
    splitter_ = std::this_thread::get_id();
}

void WorkerCore::begin_phase(Groups::Phase last) noexcept {
    const auto lock = take_lock();
    const WakeOnExit wake_on_exit{this};
    engine_.begin_phase(last);
}

void WorkerCore::remove_group(Group& group) noexcept {
    Handlers::Table handlers;  // destroyed after unlocking, because a handler's captures may wait in their destructors
    const auto lock = take_lock();
    const WakeOnExit wake_on_exit{this};
    groups_.erase(&group);
    if (const auto node = resumables_.extract(group.rank_map_->id); node && node.mapped() && node.mapped()->is_open) {
        node.mapped()->is_open = false;
        --open_resumables_;
    }
    engine_.remove_group(group.rank_map_->id);
    handlers = engine_.modules().am.handlers.take_group(group.rank_map_->id);
    if (!in_turn_) return;
    // One of them may be running, so a callback keeps them until all handlers of the turn have returned.
    const auto kept = std::make_shared<Handlers::Table>(std::exchange(handlers, {}));
    engine_.callbacks().push([kept](const Status& /*status*/) {}, {});
}

const RankMap* WorkerCore::group_to_notify(const PutOptions& options) const noexcept {
    const Group& group = options.notify && options.notify->group != nullptr ? *options.notify->group : worker_;
    return group.core_ == this ? group.rank_map_.get() : nullptr;
}

void WorkerCore::close_from_destructor(RegionState& region) noexcept {
    Regions& regions = engine_.modules().rma.regions;
    {
        const auto lock = take_lock();
        const WakeOnExit wake_on_exit{this};
        if (region.closing || regions.close(region, {}).done()) return;
    }
    if (CallbackScope::origin() == Origin::program && std::uncaught_exceptions() == 0) {
        Worker* const self = &worker_;
        const auto closes_within = [&](Timeout timeout) {
            const auto closed = [&] { return region.closed.load(); };
            return wait_for({&self, 1}, closed, deadline_after(timeout), WaitKind::uninterruptible, Awaited::region);
        };
        try {
            if (closes_within(wait_settings_.connection_close_timeout)) return;
            const bool waits_for_ranks = use([&](Engine& /*engine*/) { return regions.leave_to_ranks(region); });
            if (waits_for_ranks && wait_settings_.job_close_timeout == forever && closes_within(forever)) return;
        } catch (const std::exception& error) {
            log_.warn("cannot wait for a region to close: ", error.what());
        } catch (...) {  // NOLINT(bugprone-empty-catch): a simulated rank has crashed, and its next wait throws again
        }
    }
    const auto lock = take_lock();
    regions.drop(region);
}

bool WorkerCore::push() {
    const auto lock = guard();
    if (engine_.is_shut_down()) return false;
    const std::size_t sent = engine_.push();
    events_ += sent;
    engine_.end_burst();
    if (sent != 0 && shared_ && !in_turn_) sleepers_.wake();  // another thread's timed send may have ended
    if (!needs_lock_ || in_turn_ || engine_.idle(handlers_on_thread_ || shared_) == Idle::sleep) return false;
    sleepers_.wake();
    return true;
}

void WorkerCore::note_activity(unsigned activity) noexcept {
    const unsigned news = activity & ~activity_.load(std::memory_order_relaxed);
    if (news == 0) return;
    activity_ |= news;
    if ((news & left_unsent) != 0) sleepers_.wake();
}

unsigned WorkerCore::take_activity() noexcept {
    return activity_.load() != 0 ? activity_.exchange(0) : 0;
}

std::size_t WorkerCore::turn(Caller caller, bool ends_burst, bool is_endless) {
    const auto lock = guard();
    if (engine_.is_shut_down()) return 0;
    if (!polls(caller)) {
        push();
        return 0;
    }
    const CallbackScope scope(*this);
    const ActiveWorkerScope active = mark_active();
    std::size_t events = timers_.run();
    events += advance({calls_program(caller), ends_burst, is_endless});

    if (threaded_ && caller == Caller::program) {
        note_activity(made_progress | (events != 0 ? found_events : 0U) | (engine_.has_unsent() ? left_unsent : 0U));
    }
    if (events != 0 && (shared_ || caller == Caller::progress_thread)) sleepers_.wake();
    if (shared_) review_parked();
    return events;
}

// A tick may end an operation, and counts as no event.
void WorkerCore::review_parked() {
    const CallbackScope scope(*this);
    parking_.review(sleepers_.generation() + engine_.ops().ended(), has_pending_error());
}

std::size_t WorkerCore::pass_errors_to_callback() {
    std::size_t count = 0;
    for (; has_error_for_callback(); ++count) {
        const auto callback = error_callback_;  // a copy, because the callback may replace itself
        const std::exception_ptr error = engine_.errors().take();
        try {
            const BiasedLock::Released released(engine_.lock());
            (*callback)(error);
        } catch (...) {
            error_of_callback_ = std::current_exception();
        }
    }
    if (count != 0) engine_.push();
    return count;
}

void WorkerCore::throw_pending_error() {
    const auto lock = guard();
    if (!has_pending_error()) [[likely]] {
        return;
    }
    if (!error_of_callback_) std::rethrow_exception(engine_.errors().take());
    sleepers_.wake();  // the errors queued behind this one can go to the callback now
    std::rethrow_exception(std::exchange(error_of_callback_, nullptr));
}

void WorkerCore::set_error_callback(std::function<void(std::exception_ptr)> callback) {
    const auto lock = guard();
    error_callback_ = callback ? std::make_shared<decltype(callback)>(std::move(callback)) : nullptr;
}

void WorkerCore::turn_for_poller() {
    operations_seen_ = engine_.polling_operations();
    if (turns_seen_ == turns()) {
        wake_groups();
        turn(Caller::program, true);
    }
    turns_seen_ = turns();
}

void WorkerCore::end_blocking_call(std::uint32_t turns_before) {
    if (turns() != turns_before) return;
    const auto lock = guard();
    wake_groups();
    turn_if_due();
}

bool WorkerCore::run_at_once(GroupId group, const CollectiveArgs& args) {
    constexpr unsigned looks = 512;  // a few microseconds, in which no turn is made
    if (!is_private() || !SharedSegments::may_take(args) || open_resumables_ != 0 ||
        CallbackScope::origin() != Origin::program)
        return false;
    const auto lock = lock_privately();
    const bool may_spin =
        !wait_settings_.oversubscribed && (wait_settings_.mode == Wait::adaptive || wait_settings_.mode == Wait::spin);
    if (!skip_wait() || !engine_.modules().coll.run_at_once(group, args, may_spin ? looks : 0)) return false;
    turn_if_polling();
    return true;
}

std::shared_ptr<WorkerCore::Resumable> WorkerCore::begin_or_resume(GroupId group, CollectiveArgs args) {
    const auto lock = guard();
    std::shared_ptr<Resumable>& last = resumables_[group];
    if (last && last->is_open && last->signature == signature_of(args)) {
        if (std::equal(args.input.begin(), args.input.end(), last->input.begin())) return last;
        fail(Code::invalid_argument, "an error has interrupted the ", describe(last->signature),
             ", and this call has another value. Call it with the same value to resume it, or make another kind of "
             "collective call to abandon it.");
    }

    if (last) end_resumable(*last);
    if (last.use_count() != 1 || last->request.status().pending()) last = std::make_shared<Resumable>();
    Resumable* const call = last.get();
    call->signature = signature_of(args);
    std::copy(args.input.begin(), args.input.end(), call->input.begin());
    call->value = call->input;
    args.input = args.output = std::span(call->value).first(args.input.size());
    call->phase_is_over = false;
    args.phase_is_over = &call->phase_is_over;
    if (!args.input.empty() || args.kind >= CollectiveKind::quiesce) args.keep = last;
    const Origin origin = args.kind == CollectiveKind::close ? Origin::internal : Origin::program;
    engine_.modules().coll.post(group, std::move(args), {call->request, origin}).throw_if_failed();
    if (needs_lock_) sleepers_.wake();
    call->is_open = true;
    ++open_resumables_;
    return last;
}

Idle WorkerCore::prepare_to_sleep(Caller caller) {
    const auto lock = guard();
    if (engine_.is_shut_down() || !polls(caller)) return Idle::sleep;
    const bool may_call = calls_program(caller);
    if (may_call && has_error_for_callback()) return Idle::poll;
    return arm(may_call);
}

Idle WorkerCore::arm(bool may_call) {
    const Idle idle = engine_.idle(may_call);
    if (idle == Idle::poll || !transport_->arm()) return Idle::poll;
    return !transport_->wait_set().complete || connection_manager_.waits_for_engine() ? Idle::nap : idle;
}

std::size_t WorkerCore::turn_without_program() noexcept {
    if (engine_.is_shut_down()) return 0;
    const bool is_nested = in_turn_;
    std::size_t events = 1;
    try {
        events = timers_.run(Attendance::helper);
        events += advance({.may_call = false, .is_nested = is_nested});
    } catch (...) {  // out of memory or descriptors
        engine_.errors().report(std::current_exception());
    }
    in_turn_ = is_nested;
    if (events != 0) sleepers_.wake();
    return events;
}

std::optional<WorkerCore::Help> WorkerCore::help() noexcept {
    if (threaded_) return std::nullopt;
    const auto borrowed = engine_.lock().borrow(fence_all_threads);
    if (!borrowed || engine_.is_shut_down() || !engine_.outbox().withdraw_cursors(fence_all_threads))
        return std::nullopt;
    engine_.lock().note_served();

    const std::uint64_t posts = engine_.posts();
    const std::uint64_t accesses = engine_.modules().rma.regions.polled_accesses();
    Help help{.events = turn_without_program()};
    engine_.outbox().allow_cursors();
    help.has_posted = engine_.posts() != posts;
    help.has_served_access = engine_.modules().rma.regions.polled_accesses() != accesses;
    if (help.events != 0) return help;
    help.idle = arm(false);
    help.alarm = timers_.prepare_to_sleep();
    return help;
}

Instant WorkerCore::next_alarm() {
    const auto lock = guard();
    return timers_.prepare_to_sleep();
}

void WorkerCore::pace_simulated_polling(bool found_events) {
    simulator->pace_polling(found_events || prepare_to_sleep(Caller::program) == Idle::poll, next_alarm());
}

void WorkerCore::explain_long_wait() {
    const auto lock = guard();
    const std::string waiting = concat("still waiting after ", format_duration(wait_settings_.explain_after));
    const std::string who =
        engine_.peers().workers_per_rank() > 1 ? concat("worker ", worker_.self().worker(), " is ") : "";
    const std::vector<std::string> lines = timers_.explain().lines();
    for (const std::string& line : lines) log_.warn(who, waiting, ": ", line);
    // An idle server waits like this all day, so say it only once.
    if (lines.empty() && !std::exchange(has_explained_idleness_, true))
        log_.warn(who, waiting, ", with no operation unfinished, so for a message or for the program itself");
}

EventDescriptor& WorkerCore::event_descriptor() {
    refuse_in_simulation("a descriptor");
    const auto lock = guard();
    if (!event_descriptor_) event_descriptor_ = std::make_unique<EventDescriptor>(*this);
    return *event_descriptor_;
}

void WorkerCore::set_threaded(bool threaded, bool handlers_on_thread) {
    const std::scoped_lock helper_is_out(engine_.lock());
    threaded_ = threaded;
    handlers_on_thread_ = handlers_on_thread;
    needs_lock_ = threaded || shared_ || !can_bias_;
    worker_.cursors_ = needs_lock_ ? CursorTable{&no_cursor} : engine_.cursors();
    worker_.span_cursors_ = engine_.devices().are_possible() ? CursorTable{&no_cursor} : worker_.cursors_;
    for (Group* const group : groups_) {
        group->cursors_ = worker_.cursors_;
        group->span_cursors_ = worker_.span_cursors_;
    }
}

void WorkerCore::start_thread(const ThreadOptions& options) {
    refuse_in_simulation("a progress thread");
    if (engine_.is_shut_down()) fail(Code::closed, "cannot start a progress thread: the runtime is closed");
    stop_thread();
    set_threaded(true, options.run_handlers);
    try {
        thread_ = std::make_unique<ProgressThread>(*this, options);
    } catch (...) {
        set_threaded(false, false);
        throw;
    }
}

void WorkerCore::stop_thread() {
    if (!thread_ || is_forked_copy()) return;
    thread_.reset();
    set_threaded(false, false);
}

void WorkerCore::report_unmatched() {
    const Status status = engine_.modules().tag.receives.never_received();
    if (!status.failed()) return;
    if (!error_callback_) status.throw_if_failed();
    const CallbackScope scope(*this);
    const auto callback = error_callback_;
    (*callback)(std::make_exception_ptr(Error(status.code(), std::string(status.message()))));
}

void WorkerCore::shut_down(bool run_callbacks) {
    stop_thread();
    if (engine_.is_shut_down()) return;
    connection_manager_.abort_all(failure(Code::cancelled, "the runtime was shut down"));
    engine_.shut_down();
    timers_.end();
    const CallbackScope scope(*this);
    // Two rounds: the callbacks of connections end further operations, whose callbacks run in the second.
    for (int round = 0; run_callbacks && round < 2; ++round) engine_.callbacks().run();
}

}  // namespace weft::detail
