#pragma once

#include "base/fork.hpp"
#include "base/scramble.hpp"
#include "connection/connection_manager.hpp"
#include "engine/engine.hpp"
#include "progress/callback_scope.hpp"
#include "progress/parking.hpp"
#include "progress/sleepers.hpp"
#include "progress/worker_lock.hpp"
#include "progress/worker_timers.hpp"
#include "trace/recorder.hpp"
#include "transport/transport.hpp"

#include <weft/worker.hpp>

#include <array>
#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <unordered_map>
#include <unordered_set>

namespace weft::detail {

class EventDescriptor;
class ProgressThread;

enum class Caller : std::uint8_t { program, progress_thread };

/// The settings that govern how a worker waits.
struct WaitSettings {
    Wait mode = Wait::adaptive;
    bool oversubscribed = false;          // the host has more workers than CPUs, so spinning would delay the peer
    Timeout job_close_timeout = forever;  // how long closing waits for the job's ranks
    Timeout connection_close_timeout = forever;  // and for peers from outside the job
    Timeout explain_after = forever;
    bool has_helper = false;
};

/// The state behind a public `Worker`: its transport, engine and connections, and the locking that lets the program's
/// threads, a progress thread and the helper thread share them.
class WorkerCore {
public:
    /// Flags for what the program has done since the progress thread last called `take_activity`.
    enum Activity : unsigned { made_progress = 1, found_events = 2, sent = 4, left_unsent = 8 };

    /// A blocking collective that an error or a timeout may interrupt. It owns its value, so it can outlive the call.
    struct Resumable {
        Signature signature;
        Request request;
        std::array<std::byte, sizeof(std::uint64_t)> input{};
        std::array<std::byte, sizeof(std::uint64_t)> value{};
        bool is_open = false;  // the program has not had its result
        bool phase_is_over = false;
    };

    /// What a turn of the helper's has done, and how long the helper may now rest.
    struct Help {
        std::size_t events = 0;
        bool has_posted = false;
        bool has_served_access = false;  // of a peer's, to a region that the program polls
        Idle idle = Idle::poll;
        Instant alarm = {};
    };

    WorkerCore(std::unique_ptr<Transport> transport, const Limits& limits, const JobLayout& job,
               SharedConnectionState& connection_state, WaitSettings wait_settings, bool shared);
    ~WorkerCore();
    WorkerCore(const WorkerCore&) = delete;
    WorkerCore& operator=(const WorkerCore&) = delete;

    static WorkerCore& of(const Worker& worker) noexcept { return *worker.core_; }
    [[nodiscard]] Worker& worker() noexcept { return worker_; }

    /// Takes the worker's lock. Hold the result around any use of `engine()` or `connection_manager()`.
    [[nodiscard, gnu::always_inline]] WorkerGuard guard() {
        if (is_foreign()) throw_foreign();
        return take_lock();
    }
    /// The same without the check, for destructors.
    [[nodiscard, gnu::always_inline]] WorkerGuard take_lock() noexcept {
        if (!needs_lock_) [[likely]] {
            return lock_privately();
        }
        take_plain_lock();
        return WorkerGuard(engine_.lock(), &lock_);
    }
    /// The same for a worker that `is_private()`.
    [[nodiscard, gnu::always_inline]] WorkerGuard lock_privately() noexcept {
        lock_engine();
        return WorkerGuard(engine_.lock());
    }
    /// For a blocking call of a private worker's that has nothing to wait for, under the lock. It does what a wait
    /// would do then, and returns true, unless there is more to do than to end the burst.
    [[nodiscard, gnu::always_inline]] bool skip_wait() noexcept {
        if (CallbackScope::origin() != Origin::program || recorder_ ||
            splitter_.load(std::memory_order_relaxed) != std::thread::id() || error_of_callback_ ||
            !engine_.errors().empty() || !engine_.is_quiet())
            return false;
        engine_.end_burst();
        return true;
    }
    /// For a get, an atomic or a collective that has ended with no turn, under the lock. A program may repeat it until
    /// another worker has done something that depends on this worker's handlers. So this makes a turn if there have
    /// been many of those operations, and no turn among them.
    [[gnu::always_inline]] void turn_if_polling() {
        if (engine_.polling_operations() - operations_seen_ >= operations_between_turns) [[unlikely]] {
            turn_for_poller();
        }
    }
    /// The same for a wait, once it has woken the groups. The helper can keep a program's waits satisfied for ever, so
    /// this also runs the handlers and callbacks that the helper has left.
    [[gnu::always_inline]] void turn_if_due() {
        if (has_calls()) [[unlikely]] {
            turn(Caller::program, true);
        } else {
            turn_if_polling();
        }
    }
    /// The same on the slow path, for a call that began after so many `turns()`. The caller does not hold the lock.
    void end_blocking_call(std::uint32_t turns_before);
    /// Whether handlers, callbacks or `on_error` are waiting to run. The caller holds the lock.
    [[nodiscard, gnu::always_inline]] bool has_calls() noexcept {
        return engine_.has_calls() || has_error_for_callback();
    }
    /// The fast path for a blocking collective. If it returns false, the caller must post the same call next.
    bool run_at_once(GroupId group, const CollectiveArgs& args);

    /// Whether the CPU may copy a buffer at once, as the fast paths do. The caller does not need the lock.
    [[nodiscard, gnu::always_inline]] bool is_on_host(Bytes buffer, MemoryType said = MemoryType::unknown) {
        return engine_.devices().rules_out(said) || !is_on_device(buffer, said);
    }
    /// The same for an operation's options, which may also name an event.
    template <class Options>
    [[nodiscard, gnu::always_inline]] bool is_ready_on_host(Bytes buffer, const Options& options) {
        return options.after == nullptr && is_on_host(buffer, options.memory);
    }

    [[nodiscard]] Engine& engine() noexcept { return engine_; }
    [[nodiscard]] ConnectionManager& connection_manager() noexcept { return connection_manager_; }

    [[nodiscard]] WorkerTimers& timers() noexcept { return timers_; }

    /// Starts recording, before the program can use the worker. `memory` is the number of bytes for trace events.
    void record(std::size_t memory) {
        recorder_ = std::make_unique<Recorder>(memory, engine_.lock());
        engine_.set_observer(*recorder_);
    }
    /// Points to this until it is destroyed, for objects that may outlive it.
    [[nodiscard]] std::shared_ptr<WorkerCore* const> anchor() const noexcept { return anchor_; }
    [[nodiscard]] std::uint32_t host() const noexcept { return host_; }
    void set_host(std::uint32_t host) noexcept { host_ = host; }
    /// Null unless WEFT_TRACE or WEFT_STATS is set.
    [[nodiscard]] Recorder* recorder() const noexcept { return recorder_.get(); }

    /// Hold the result, inside the lock, while the program's code runs.
    [[nodiscard]] ActiveWorkerScope mark_active() const noexcept {
        return ActiveWorkerScope(shared_ ? this : active_worker);
    }

    /// Whether one thread owns the worker, so that its lock is the biased one and costs nearly nothing.
    [[nodiscard]] bool is_private() const noexcept { return !needs_lock_ && !is_foreign(); }

    /// Calls `action(engine)` under the lock, and then wakes any other thread for which the action has left work.
    template <class Action>
    decltype(auto) use(Action action) {
        const auto lock = guard();
        const WakeOnExit wake_on_exit{this};
        return action(engine_);
    }

    /// Like `use`, for the `try_` calls: misuse from another worker's handler is returned as a status, not thrown.
    template <class Action>
    Status post(Action action) {
        return is_foreign() ? refuse_foreign() : use(action);
    }

    /// The same series in every run, so that a simulation repeats.
    std::uint64_t arbitrary_number() {
        const auto lock = guard();
        return scramble(++numbers_drawn_);
    }

    /// For `SpareRequest`.
    Request take_spare_request() {
        const auto lock = guard();
        if (spare_requests_.empty()) return {};
        Request request = std::move(spare_requests_.back());
        spare_requests_.pop_back();
        return request;
    }
    void keep_spare_request(Request&& request) noexcept {
        const auto lock = take_lock();
        if (Notifier::is_done(request) && spare_requests_.size() < spare_requests_.capacity()) {
            spare_requests_.push_back(std::move(request));
        }
    }

    std::unique_ptr<Group> add_group(std::shared_ptr<const RankMap> rank_map);
    void remove_group(Group& group) noexcept;

    void hand_over_groups();
    void begin_phase(Groups::Phase last) noexcept;

    /// Activates the groups of recent splits; call it wherever the program makes progress. On a shared worker only the
    /// thread that split does so, because only that thread has had the chance to register their handlers.
    void wake_groups() {
        const std::thread::id splitter = splitter_.load(std::memory_order_relaxed);
        if (splitter != std::thread::id() && (!shared_ || splitter == std::this_thread::get_id())) [[unlikely]] {
            splitter_ = std::thread::id();
            use([](Engine& engine) { engine.wake_groups(); });
        }
    }

    /// The group of a put's notification. Null if that group belongs to another worker.
    [[nodiscard]] const RankMap* group_to_notify(const PutOptions& options) const noexcept;

    /// Closes a region from its destructor, and waits for that unless it is in a handler or the stack is unwinding.
    void close_from_destructor(RegionState& region) noexcept;

    /// Sends the open frames. Returns true if it woke the sleepers, so that another thread sends what is left.
    bool push();
    /// One turn of progress under the lock: timers, connections, then the engine. Returns the number of events.
    std::size_t turn(Caller caller, bool ends_burst, bool is_endless = false);

    /// A turn without the lock or the timers. The worker must not be shut down, and the caller holds a `CallbackScope`.
    [[gnu::always_inline]] std::size_t advance(Turn turn) {
        std::size_t events = connection_manager_.is_active() ? connection_manager_.poll() : 0;
        if (turn.may_call) turns_.store(turns_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
        in_turn_ = true;
        events += engine_.progress(turn);
        if (turn.may_call && error_callback_) events += pass_errors_to_callback();
        in_turn_ = false;
        events_ += events;
        return events;
    }

    /// Calls `post()`, for a handler whose operation found the backlog full. See `Backlog::Overdraft`.
    template <class Post>
    bool overdraw(Post post) {
        const auto lock = guard();
        const Backlog::Overdraft overdraft(engine_.backlog());
        return post();
    }

    /// Throws the oldest pending error, unless the `on_error` callback will take it.
    void throw_pending_error();
    [[nodiscard]] bool has_pending_error() noexcept {
        return error_of_callback_ || (!engine_.errors().empty() && !error_callback_);
    }
    void set_error_callback(std::function<void(std::exception_ptr)> callback);

    /// Posts a collective on at most one number. If the group's last collective was the same call and was interrupted,
    /// it returns that one instead. Throws if only the number differs.
    std::shared_ptr<Resumable> begin_or_resume(GroupId group, CollectiveArgs args);
    void end_resumable(Resumable& call) {
        const auto lock = guard();
        open_resumables_ -= std::exchange(call.is_open, false) ? 1U : 0U;
    }
    /// The caller holds the lock.
    void abandon_resumable(GroupId group) {
        const auto found = open_resumables_ != 0 ? resumables_.find(group) : resumables_.end();
        if (found != resumables_.end() && found->second) end_resumable(*found->second);
    }

    /// Says whether the caller may sleep, and how deeply. It arms the transport if the caller `polls`.
    Idle prepare_to_sleep(Caller caller);

    /// The time at which a sleep must end so that no deadline is missed.
    Instant next_alarm();
    void pace_simulated_polling(bool found_events);
    /// Logs what the worker is waiting for, once a wait has lasted WEFT_EXPLAIN_AFTER.
    void explain_long_wait();
    /// Whether the caller polls the transport. The program does not while a progress thread runs the handlers.
    [[nodiscard]] bool polls(Caller caller) const noexcept {
        return caller == Caller::progress_thread || !handlers_on_thread_;
    }

    [[nodiscard]] const Transport& transport() const noexcept { return *transport_; }
    /// A sleeping thread reads these without the lock, so they are a copy and not the transport's own.
    [[nodiscard]] std::span<const int> wait_descriptors() const noexcept { return first_wait_set_.descriptors(); }
    [[nodiscard]] Sleepers& sleepers() noexcept { return sleepers_; }
    [[nodiscard]] bool is_shared() const noexcept { return shared_; }
    [[nodiscard]] Parking& parking() noexcept { return parking_; }
    /// The caller holds the lock.
    void review_parked();
    [[nodiscard]] const WaitSettings& wait_settings() const noexcept { return wait_settings_; }
    [[nodiscard]] std::uint64_t events() const noexcept { return events_; }
    EventDescriptor& event_descriptor();
    unsigned take_activity() noexcept;

    // For the helper, which calls these without the lock.
    /// Gives a turn that runs none of the program's code, and arms the transport if nothing is left to do. Empty if the
    /// worker is in use or needs no helper.
    std::optional<Help> help() noexcept;
    /// How many turns the program has made. It wraps around.
    [[nodiscard]] std::uint32_t turns() const noexcept { return turns_.load(std::memory_order_relaxed); }
    [[nodiscard]] bool has_sleeping_poller() const noexcept { return sleeping_pollers != 0; }
    [[nodiscard]] bool is_unused_since_help() const noexcept { return engine_.lock().is_unused(); }
    [[nodiscard]] bool is_in_use() const noexcept { return engine_.lock().is_held(); }

    std::atomic<unsigned> sleeping_pollers = 0;  // threads that sleep in a wait, and will poll when they wake

    /// Whether this process is a forked copy of the one that made the worker, and so must leave it alone.
    [[nodiscard]] bool is_forked_copy() const noexcept { return forks_ != fork_depth(); }

    void start_thread(const ThreadOptions& options);
    void stop_thread();

    [[nodiscard]] bool is_shut_down() const noexcept { return engine_.is_shut_down(); }

    /// Throws the error for unexpected messages that were never received, or passes it to `on_error`. Call it after
    /// `shut_down`.
    void report_unmatched();

    /// Cancels all outstanding operations and connections, and runs their callbacks if `run_callbacks` is set.
    void shut_down(bool run_callbacks);

private:
    static constexpr unsigned operations_between_turns = 32;

    struct WakeOnExit {
        ~WakeOnExit() {
            if (core->needs_lock_) core->wake_other_threads();
        }
        WorkerCore* core;
    };

    bool is_on_device(Bytes buffer, MemoryType said);
    // A program that is nearly always inside weft, and yet makes no progress, takes the helper's turn for it.
    [[gnu::always_inline]] void lock_engine() noexcept {
        if (engine_.lock().lock() && simulator == nullptr) [[unlikely]] {
            turn_without_program();
        }
    }
    void take_plain_lock() noexcept;
    void turn_for_poller();
    std::size_t turn_without_program() noexcept;
    Idle arm(bool may_call);
    void wake_other_threads() noexcept;
    [[nodiscard]] bool calls_program(Caller caller) const noexcept {
        return (caller == Caller::progress_thread) == handlers_on_thread_;
    }
    // Whether this thread is in a handler of another locked worker. That is refused, because two threads whose handlers
    // used each other's worker would deadlock.
    [[nodiscard]] bool is_foreign() const noexcept { return active_worker != nullptr && active_worker != this; }
    static Status refuse_foreign();
    [[gnu::cold]] static void throw_foreign();
    void set_threaded(bool threaded, bool handlers_on_thread);
    void note_activity(unsigned activity) noexcept;
    [[nodiscard]] bool has_error_for_callback() noexcept {
        return error_callback_ && !error_of_callback_ && !engine_.errors().empty();
    }
    std::size_t pass_errors_to_callback();

    Worker worker_;
    std::unique_ptr<Recorder> recorder_;
    std::shared_ptr<WorkerCore*> anchor_ = std::make_shared<WorkerCore*>(this);
    std::uint32_t host_ = 0;  // its lowest rank
    std::unique_ptr<Transport> transport_;
    const WaitSet first_wait_set_ = transport_->wait_set();
    std::unique_ptr<Stamper> stamper_;
    Engine engine_;
    ConnectionManager connection_manager_;
    WorkerTimers timers_;
    Log log_;
    WaitSettings wait_settings_;
    std::shared_ptr<std::function<void(std::exception_ptr)>> error_callback_;
    std::exception_ptr error_of_callback_;
    std::uint64_t events_ = 0;
    std::uint64_t deadlines_seen_ = 0;
    std::uint64_t numbers_drawn_ = 0;
    std::vector<Request> spare_requests_;
    std::unordered_set<Group*> groups_;
    std::unordered_map<GroupId, std::shared_ptr<Resumable>> resumables_;
    std::size_t open_resumables_ = 0;
    std::uint32_t turns_seen_ = 0;  // these two by `turn_for_poller`
    std::uint64_t operations_seen_ = 0;

    std::atomic<std::thread::id> splitter_;  // the thread whose split left groups dormant

    unsigned forks_ = fork_depth();
    bool shared_;
    bool can_bias_;
    // These three change only while no other thread of the program uses the worker.
    bool needs_lock_ = false;             // the `WorkerLock`, because the biased one is not enough
    std::atomic<bool> threaded_ = false;  // the helper reads it without the lock
    bool handlers_on_thread_ = false;
    bool in_turn_ = false;
    bool has_explained_idleness_ = false;
    std::atomic<std::uint32_t> turns_ = 0;
    WorkerLock lock_;  // if `needs_lock_`, its holder is the owner of the engine's lock
    std::atomic<unsigned> activity_ = 0;
    Sleepers sleepers_;
    Parking parking_;
    std::unique_ptr<EventDescriptor> event_descriptor_;
    std::unique_ptr<ProgressThread> thread_;
};

}  // namespace weft::detail
