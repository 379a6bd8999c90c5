#include "simulator/simulated_rank.hpp"

#include "progress/worker_core.hpp"
#include "simulator/simulation.hpp"

#include <algorithm>

namespace weft::detail {

SimulatedRank::SimulatedRank(Simulation& simulation, std::uint32_t rank)
    : simulation_(simulation),
      event_queue_(simulation.event_queue()),
      rank_(rank),
      fiber_(simulation.options().stack_size, [this] { run_program(); }) {
    resume_at(event_queue_.turn_time());
}

SimulatedRank::~SimulatedRank() {
    unwind();
}

void SimulatedRank::run_program() noexcept {
    try {
        if (!is_over_) simulation_.program()();
    } catch (...) {
        if (!is_over_) simulation_.note_exception(rank_, message_of(std::current_exception()));
    }
    has_ended_ = true;
    simulation_.note_end();
}

void SimulatedRank::resume_at(Time time) {
    if (resumption_) event_queue_.remove(*resumption_);
    resumption_ = event_queue_.schedule(time, [this] {
        resumption_.reset();
        if (event_queue_.now() < paused_until_) {
            resume_at(paused_until_);
        } else {
            resume();
        }
    });
}

void SimulatedRank::resume() {
    const auto swap_with_thread = [this] {
        std::swap(callback_scope_, CallbackScope::innermost);
        std::swap(active_worker_, active_worker);
    };
    is_asleep_ = false;
    simulator = this;
    swap_with_thread();
    fiber_.resume();
    swap_with_thread();
    simulator = nullptr;
}

void SimulatedRank::unwind_if_over() const {
    if (is_over_) throw Unwinding();  // NOLINT(bugprone-std-exception-baseclass)
}

void SimulatedRank::unwind() {
    if (has_ended_) return;
    is_over_ = true;
    if (resumption_) event_queue_.remove(*resumption_);
    resume();
}

// The helper comes sooner than the real one, so that it meets the program in more states.
void SimulatedRank::register_worker(WorkerCore& core) {
    cores_.push_back(&core);
    if (!core.wait_settings().has_helper) return;
    const Time latency = simulation_.options().latency;
    if (helpers_.empty()) helper_period_ = std::min<Time>(Time(1000) + event_queue_.up_to(50 * latency), helper_period);
    helpers_.emplace_back(core, helper_period_);
}

void SimulatedRank::unregister_worker(const WorkerCore& core) noexcept {
    std::erase(cores_, &core);
    std::erase_if(helpers_, [&](const Helper& helper) { return &helper.core() == &core; });
    if (helpers_.empty() && helper_turn_) event_queue_.remove(*std::exchange(helper_turn_, {}));
}

// The real helper wakes every period. This one does so only if the program has left a worker, since a simulation ends
// in a deadlock only when nothing is scheduled.
void SimulatedRank::wake_helper_later() {
    const auto is_left = [](const Helper& helper) {
        return !helper.core().is_in_use() && !helper.core().has_sleeping_poller();
    };
    if (std::ranges::any_of(helpers_, is_left)) wake_helper_at(event_queue_.after(helper_period_));
}

void SimulatedRank::wake_helper_at(Time time) {
    if (helper_turn_ && helper_turn_->first <= time) return;
    if (helper_turn_) event_queue_.remove(*helper_turn_);
    helper_turn_ = event_queue_.schedule(time, [this] {
        helper_turn_.reset();
        event_queue_.now() < paused_until_ ? wake_helper_at(paused_until_) : run_helper();
    });
}

// The helper's turns run outside the rank's fiber, whenever that is suspended.
void SimulatedRank::run_helper() {
    simulator = this;
    Instant next = Instant::max();
    for (Helper& helper : helpers_) {
        const Instant due = helper.visit(now());
        if (!helper.core().is_in_use() && !helper.core().has_sleeping_poller()) next = std::min(next, due);
    }
    simulator = nullptr;
    if (next != Instant::max())
        wake_helper_at(std::max(next.time_since_epoch(), event_queue_.after(event_queue_.turn_time())));
}

void SimulatedRank::wake() noexcept {
    for (Helper& helper : helpers_) {
        if (!helper.is_armed()) continue;
        helper.note_event();
        wake_helper_at(event_queue_.after(event_queue_.turn_time()));
    }
    if (!std::exchange(is_asleep_, false)) return;
    const Time time = event_queue_.after(event_queue_.turn_time());
    if (!resumption_ || time < resumption_->first) resume_at(time);
}

void SimulatedRank::spend(Time duration) {
    if (is_over_) return;
    wake_helper_later();
    const Time time = event_queue_.after(duration);
    if (time < event_queue_.next() && time < simulation_.options().time_limit) {
        event_queue_.skip_to(time);  // no other event comes first, so skip the fiber switch
    } else {
        resume_at(time);
        fiber_.suspend();
    }
}

void SimulatedRank::take_turn() {
    spend(event_queue_.turn_time());
    unwind_if_over();
}

void SimulatedRank::work(Instant::duration duration) {
    spend(duration);
    if (CallbackScope::origin() == Origin::program) unwind_if_over();
}

void SimulatedRank::sleep_until(Instant time) {
    unwind_if_over();
    if (time != Instant::max()) resume_at(time.time_since_epoch());
    wake_helper_later();
    is_asleep_ = true;
    fiber_.suspend();
    unwind_if_over();
}

void SimulatedRank::pace_polling(bool is_busy, Instant alarm) {
    constexpr Time longest_nap = std::chrono::milliseconds(10);
    if (is_busy) {
        busy_at_ = event_queue_.now();
    } else {
        sleep_until(std::min(alarm, now() + std::min((event_queue_.now() - busy_at_) / 8, longest_nap)));
    }
}

Job SimulatedRank::job() const {
    return {Rank(rank_), simulation_.options().ranks};
}

SimulationHooks::Endpoints SimulatedRank::join(const Limits& limits, std::uint16_t workers) {
    Links& links = simulation_.links_of_job(jobs_, workers);
    Endpoints endpoints{links.open(rank_, limits), links.open_probes(rank_), links.endpoint_info(),
                        std::max(simulation_.options().ranks_per_host, 1U)};
    ++jobs_;
    if (links.is_complete()) simulation_.note_start();
    for (is_joining_ = true; !links.is_complete(); sleep_until(Instant::max())) {
        if (const std::optional<std::uint32_t> missing = simulation_.ended_before_job(jobs_)) {
            is_joining_ = false;
            fail(Code::launch_failed, "the job cannot start: rank ", *missing, " has ended without joining it");
        }
    }
    is_joining_ = false;
    busy_at_ = event_queue_.now();
    return endpoints;
}

std::vector<Explanation> SimulatedRank::explain() const {
    std::vector<Explanation> all;
    for (WorkerCore* const core : cores_) {
        core->engine().set_time(event_queue_.now());
        all.push_back(core->engine().explain());
    }
    return all;
}

}  // namespace weft::detail
