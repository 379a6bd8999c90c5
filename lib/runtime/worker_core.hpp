#pragma once

#include "connection/switchboard.hpp"
#include "protocol/engine.hpp"
#include "runtime/callback_scope.hpp"
#include "runtime/sleepers.hpp"
#include "runtime/timekeeper.hpp"
#include "runtime/worker_lock.hpp"
#include "trace/recorder.hpp"
#include "transport/transport.hpp"

#include <weft/worker.hpp>

#include <array>
#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <unordered_map>
#include <unordered_set>

namespace weft::detail {

class EventDescriptor;
class ProgressThread;

enum class Caller : std::uint8_t { program, progress_thread };

/// How a worker waits.
struct Patience {
    Wait mode = Wait::adaptive;
    bool crowded = false;  // this host has more workers than CPUs, so spinning would only delay the one waited for
    Timeout for_closing = forever;
    Timeout before_explaining = forever;
};

/// A worker's engine, and the rules for the threads that use it.
class WorkerCore {
public:
    /// What the program has done since the progress thread last looked.
    enum Activity : unsigned { made_progress = 1, found_events = 2, sent = 4, left_unsent = 8 };

    struct Resumable {
        Signature signature;
        Request request;
        std::array<std::byte, sizeof(std::uint64_t)> value{};
    };

    WorkerCore(std::unique_ptr<Transport> transport, const Limits& limits, PeerTable peers, Reception& reception,
               Patience patience, bool shared);
    ~WorkerCore();
    WorkerCore(const WorkerCore&) = delete;
    WorkerCore& operator=(const WorkerCore&) = delete;

    static WorkerCore& of(const Worker& worker) noexcept { return *worker.core_; }
    [[nodiscard]] Worker& worker() noexcept { return worker_; }

    /// Holds the lock if the worker is shared or has a progress thread. Needed around any use of `engine()` or
    /// `switchboard()`.
    [[nodiscard]] std::unique_lock<WorkerLock> guard() {
        if (is_foreign()) throw_foreign();
        return locked_ ? std::unique_lock(lock_) : std::unique_lock<WorkerLock>();
    }
    [[nodiscard]] Engine& engine() noexcept { return engine_; }
    [[nodiscard]] Switchboard& switchboard() noexcept { return switchboard_; }

    [[nodiscard]] Timekeeper& timekeeper() noexcept { return timekeeper_; }

    /// Before the program has the worker. The memory is for the events of a trace.
    void record(std::size_t memory) {
        recorder_ = std::make_unique<Recorder>(memory);
        engine_.observe(*recorder_);
    }
    /// Null unless it records.
    [[nodiscard]] Recorder* recorder() const noexcept { return recorder_.get(); }

    /// Hold this, after the lock, while the program's code runs.
    [[nodiscard]] Serving serve() const noexcept { return Serving(shared_ ? this : served_worker); }

    /// Whether the engine may be used with no lock.
    [[nodiscard]] bool is_private() const noexcept { return !locked_ && !is_foreign(); }

    /// Calls `action(engine)` under the lock, and hands the other threads whatever that leaves to do.
    template <class Action>
    decltype(auto) use(Action action) {
        const auto lock = guard();
        const Handover handover{this};
        return action(engine_);
    }

    /// The same for an action that answers with a status, and throws nothing.
    template <class Action>
    Status post(Action action) {
        return is_foreign() ? refuse_foreign() : use(action);
    }

    /// Hold this, after the lock, while an operation is posted.
    class Due {
    public:
        Due(WorkerCore& core, Instant deadline) noexcept
            : core_(core),
              deadline_(deadline),
              scope_(core.engine_.deadlines(), deadline.time_since_epoch()),
              timers_before_(core.engine_.deadlines().started()) {}
        ~Due() {
            if (core_.engine_.deadlines().started() != timers_before_) [[unlikely]] {
                core_.wake_before(deadline_);
            }
        }
        Due(const Due&) = delete;
        Due& operator=(const Due&) = delete;

    private:
        WorkerCore& core_;
        Instant deadline_;
        Deadlines::Scope scope_;
        std::uint64_t timers_before_;
    };
    [[nodiscard]] Due due_by(Instant deadline) noexcept { return {*this, deadline}; }
    template <class Action>
    Status post_by(Instant deadline, Action action) {
        return post([&](Engine& engine) {
            const auto scope = due_by(deadline);
            return action(engine);
        });
    }

    Status try_send(const Roster& group, Peer peer, HandlerId handler, Parts parts, const SendOptions& options,
                    Instant deadline, Origin origin);

    std::unique_ptr<Group> add_group(std::shared_ptr<const Roster> roster);
    void remove_group(Group& group) noexcept;

    void hand_over_groups(std::vector<GroupId> groups);

    /// Call where the program makes progress. Of a shared worker's threads, only the one that split has had the chance
    /// to register handlers.
    void wake_groups() {
        const std::thread::id splitter = splitter_.load(std::memory_order_relaxed);
        if (splitter != std::thread::id() && (!shared_ || splitter == std::this_thread::get_id())) [[unlikely]] {
            splitter_ = std::thread::id();
            use([](Engine& engine) { engine.wake_groups(); });
        }
    }

    /// Null if it is another worker's.
    [[nodiscard]] const Roster* group_to_notify(const PutOptions& options) const noexcept;

    /// Closes a region that is being destroyed, and waits if it may.
    void close_unattended(RegionState& region) noexcept;

    /// True if it woke the sleepers, to hand the progress thread what could not be sent.
    bool push();
    std::size_t turn(Caller caller, bool ends_burst);

    /// All that a private worker needs of a turn. It must not be shut down, and the caller holds a `CallbackScope`.
    [[gnu::always_inline]] std::size_t advance(Turn turn) {
        std::size_t events = switchboard_.is_active() ? switchboard_.poll() : 0;
        in_turn_ = true;
        events += engine_.progress(turn);
        if (turn.may_call && error_callback_) events += pass_faults_to_callback();
        in_turn_ = false;
        events_ += events;
        return events;
    }

    /// Throws the oldest error that no callback will take.
    void throw_fault();
    [[nodiscard]] bool has_fault() noexcept {
        return error_of_callback_ || (!engine_.faults().empty() && !error_callback_);
    }
    void set_error_callback(std::function<void(std::exception_ptr)> callback);

    /// Posts a collective of at most one number, unless the group's last call was the same and was left by an error.
    std::shared_ptr<Resumable> begin_or_resume(GroupId group, Assignment assignment);
    void end_resumable(GroupId group);

    /// Whether and how the caller may sleep. It arms the transport, if the caller `polls`.
    Rest prepare_to_sleep(Caller caller);

    /// When such a sleep must end, for an operation's deadline.
    Instant next_alarm();
    void pace_simulated_polling(bool found_events);
    /// Logs what a wait that has lasted so long is waiting for.
    void explain_long_wait();
    /// Whether the caller polls the transport, as opposed to leaving everything to a thread that runs the handlers.
    [[nodiscard]] bool polls(Caller caller) const noexcept {
        return caller == Caller::progress_thread || !handlers_on_thread_;
    }

    [[nodiscard]] const Transport& transport() const noexcept { return *transport_; }
    /// A sleeper reads these without the lock, so it must not ask the transport.
    [[nodiscard]] std::span<const int> wait_descriptors() const noexcept { return first_wait_set_.descriptors(); }
    [[nodiscard]] Sleepers& sleepers() noexcept { return sleepers_; }
    [[nodiscard]] const Patience& patience() const noexcept { return patience_; }
    [[nodiscard]] std::uint64_t events() const noexcept { return events_; }
    EventDescriptor& event_descriptor();
    unsigned take_activity() noexcept;

    void start_thread(const ThreadOptions& options);
    void stop_thread();

    [[nodiscard]] bool is_shut_down() const noexcept { return engine_.is_shut_down(); }

    /// Throws the error of messages that were never received, or gives it to the callback. Call after `shut_down`.
    void report_unmatched();

    /// Ends whatever is left, and runs the callbacks of that if asked.
    void shut_down(bool run_callbacks);

private:
    struct Handover {
        ~Handover() {
            if (core->locked_ && !core->in_turn_) core->hand_over();
        }
        WorkerCore* core;
    };

    void hand_over() noexcept;
    void wake_before(Instant deadline) noexcept;
    [[nodiscard]] bool calls_program(Caller caller) const noexcept {
        return (caller == Caller::progress_thread) == handlers_on_thread_;
    }
    // Two threads whose handlers used each other's worker would each hold the lock that the other needs.
    [[nodiscard]] bool is_foreign() const noexcept { return served_worker != nullptr && served_worker != this; }
    static Status refuse_foreign();
    [[gnu::cold]] static void throw_foreign();
    void set_threaded(bool threaded, bool handlers_on_thread);
    void note_activity(unsigned activity) noexcept;
    std::size_t pass_faults_to_callback();

    Worker worker_;
    std::unique_ptr<Recorder> recorder_;
    std::unique_ptr<Transport> transport_;
    const WaitSet first_wait_set_ = transport_->wait_set();
    Engine engine_;
    Switchboard switchboard_;
    Timekeeper timekeeper_;
    Log log_;
    Patience patience_;
    std::shared_ptr<std::function<void(std::exception_ptr)>> error_callback_;
    std::exception_ptr error_of_callback_;
    std::uint64_t events_ = 0;
    std::unordered_set<Group*> groups_;
    std::unordered_map<GroupId, std::shared_ptr<Resumable>> resumables_;

    std::atomic<std::thread::id> splitter_;  // of the groups that wait to be woken

    bool shared_;
    // These three change only while no other thread uses the worker.
    bool locked_ = false;
    bool threaded_ = false;
    bool handlers_on_thread_ = false;
    bool in_turn_ = false;
    bool has_explained_idleness_ = false;
    WorkerLock lock_;
    std::atomic<unsigned> activity_ = 0;
    Sleepers sleepers_;
    std::unique_ptr<EventDescriptor> event_descriptor_;
    std::unique_ptr<ProgressThread> thread_;
};

}  // namespace weft::detail
