#pragma once

#include "runtime/worker_core.hpp"

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>

namespace weft::detail {

using Clock = std::chrono::steady_clock;
using Workers = std::span<Worker* const>;

/// How long to sleep at most, after having found nothing for `idle`.
Clock::duration longest_sleep(Rest rest, Clock::duration idle) noexcept;

/// It changes whenever any of the workers is woken.
std::uint64_t generation_of(Workers workers) noexcept;

/// Passes the time between turns that found nothing.
class Idler {
public:
    Idler(Workers workers, Caller caller, Patience patience) noexcept
        : workers_(workers), caller_(caller), patience_(patience) {}

    void reset() noexcept { since_.reset(); }

    /// Spins, yields or sleeps once. It does not sleep if a worker was woken after `generation` was read.
    void idle(std::uint64_t generation, Clock::time_point deadline) {
        if (spins_ != 0) {
            --spins_;
        } else if (patience_.mode != Wait::spin) {
            choose(generation, deadline);
        }
    }

private:
    void choose(std::uint64_t generation, Clock::time_point deadline);
    void sleep(std::uint64_t generation, Clock::duration idle, Clock::duration left);

    Workers workers_;
    Caller caller_;
    Patience patience_;
    std::optional<Clock::time_point> since_;
    unsigned spins_ = 0;
};

}  // namespace weft::detail
