#pragma once

#include "progress/worker_core.hpp"

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>

namespace weft::detail {

using Workers = std::span<Worker* const>;

/// The longest that a thread may sleep after it has found no work for `idle`.
Clock::duration longest_sleep(Idle rest, Clock::duration idle) noexcept;

/// A number that changes whenever any of the workers is woken. See `Sleepers`.
std::uint64_t generation_of(Workers workers) noexcept;

/// Decides what a waiting thread does after a turn that found no work: spin, then yield, then sleep, as WEFT_WAIT says.
class WaitPolicy {
public:
    WaitPolicy(Workers workers, Caller caller, WaitSettings wait_settings) noexcept
        : workers_(workers), caller_(caller), wait_settings_(wait_settings) {
        if (wait_settings.mode == Wait::adaptive && !wait_settings.oversubscribed) spins_ = spins_between_clock_reads;
    }

    /// Call after a turn that found work, to start again with spinning.
    void reset() noexcept { since_.reset(); }

    /// Spins, yields or sleeps once. It does not sleep if a worker was woken after `generation` was read. Returns false
    /// after a mere spin, so that the caller can skip reading the clock.
    bool idle(std::uint64_t generation, Clock::time_point deadline) {
        if (spins_ == 0) {
            choose(generation, deadline);
            return true;
        }
        --spins_;
        return false;
    }

private:
    static constexpr unsigned spins_between_clock_reads = 64;
    void choose(std::uint64_t generation, Clock::time_point deadline);
    void sleep(std::uint64_t generation, Clock::duration idle, Clock::duration left);

    void sleep_in_simulation(std::uint64_t generation, Clock::duration idle, Clock::time_point deadline);

    Workers workers_;
    Caller caller_;
    WaitSettings wait_settings_;
    std::optional<Clock::time_point> since_;
    unsigned spins_ = 0;
};

}  // namespace weft::detail
