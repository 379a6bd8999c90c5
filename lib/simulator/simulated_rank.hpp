#pragma once

#include "engine/core/explanation.hpp"
#include "progress/callback_scope.hpp"
#include "progress/helper.hpp"
#include "progress/simulation_hooks.hpp"
#include "simulator/event_queue.hpp"
#include "simulator/fiber.hpp"

#include <optional>
#include <vector>

namespace weft::detail {

class Simulation;

/// One rank of a simulation: the fiber that runs its program, and the scheduling of that fiber.
class SimulatedRank final : public SimulationHooks {
public:
    SimulatedRank(Simulation& simulation, std::uint32_t rank);
    /// Unwinds the program's stack, if it has not returned.
    ~SimulatedRank();
    SimulatedRank(const SimulatedRank&) = delete;
    SimulatedRank& operator=(const SimulatedRank&) = delete;

    [[nodiscard]] Job job() const override;
    Endpoints join(const Limits& limits, std::uint16_t workers) override;
    void register_worker(WorkerCore& core) override;
    void unregister_worker(const WorkerCore& core) noexcept override;
    [[nodiscard]] bool is_over() const noexcept override { return is_over_; }
    [[nodiscard]] Instant now() const noexcept override { return Instant(event_queue_.now()); }
    void take_turn() override;
    void work(Instant::duration duration) override;
    void sleep_until(Instant time) override;
    void pace_polling(bool is_busy, Instant alarm) override;
    void wake() noexcept override;

    void pause_until(Time time) noexcept { paused_until_ = std::max(paused_until_, time); }
    void unwind();

    [[nodiscard]] bool has_ended() const noexcept { return has_ended_; }
    [[nodiscard]] bool is_joining() const noexcept { return is_joining_; }
    /// The number of runtimes that this rank has begun to start.
    [[nodiscard]] std::size_t jobs() const noexcept { return jobs_; }
    /// What each of its workers is waiting for.
    [[nodiscard]] std::vector<Explanation> explain() const;

private:
    /// Thrown to unwind the rank. It is not a std::exception, so that the program's catch blocks let it pass.
    struct Unwinding {};

    void run_program() noexcept;
    void resume_at(Time time);
    void resume();
    void spend(Time duration);
    void unwind_if_over() const;
    void wake_helper_later();
    void wake_helper_at(Time time);
    void run_helper();

    Simulation& simulation_;
    EventQueue& event_queue_;
    std::uint32_t rank_;
    std::vector<WorkerCore*> cores_;
    std::optional<EventQueue::Entry> resumption_;
    std::vector<Helper> helpers_;
    Time helper_period_{};
    std::optional<EventQueue::Entry> helper_turn_;
    Time paused_until_{};
    Time busy_at_{};
    std::size_t jobs_ = 0;
    bool is_asleep_ = false;
    bool is_joining_ = false;
    bool is_over_ = false;
    bool has_ended_ = false;
    // The rank's thread-local state. It is swapped with the thread's whenever the fiber is entered or left.
    const CallbackScope* callback_scope_ = nullptr;
    const WorkerCore* active_worker_ = nullptr;
    Fiber fiber_;
};

}  // namespace weft::detail
