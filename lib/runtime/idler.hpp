#pragma once

#include "runtime/worker_core.hpp"

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>

namespace weft::detail {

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

    /// Spins, yields or sleeps once. It does not sleep if a worker was woken after `generation` was read. False if
    /// hardly any time has passed since it was last true.
    bool idle(std::uint64_t generation, Clock::time_point deadline) {
        if (spins_ == 0) {
            choose(generation, deadline);
            return true;
        }
        --spins_;
        return false;
    }

private:
    void choose(std::uint64_t generation, Clock::time_point deadline);
    void sleep(std::uint64_t generation, Clock::duration idle, Clock::duration left);

    void sleep_in_simulation(std::uint64_t generation, Clock::duration idle, Clock::time_point deadline);

    Workers workers_;
    Caller caller_;
    Patience patience_;
    std::optional<Clock::time_point> since_;
    unsigned spins_ = 0;
};

}  // namespace weft::detail
