#pragma once

#include "progress/simulation_hooks.hpp"

#include <weft/completion.hpp>

#include <algorithm>
#include <chrono>
#include <ctime>

namespace weft::detail {

/// The steady clock, or the virtual clock on a thread that runs a simulated rank.
struct Clock {
    using duration = Instant::duration;
    using time_point = Instant;

    static Instant now() noexcept { return simulator != nullptr ? simulator->now() : std::chrono::steady_clock::now(); }

    /// The coarse clock: up to a few milliseconds behind `now()`, and several times cheaper to read.
    static Instant roughly_now() noexcept {
        if (simulator != nullptr) [[unlikely]] {
            return simulator->now();
        }
        timespec time;  // NOLINT(cppcoreguidelines-pro-type-member-init)
        clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
        return Instant(std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec));
    }
};

/// Saturates at `Instant::max()`, which means no deadline. A negative timeout has already expired.
inline Instant deadline_after(Timeout timeout) noexcept {
    if (timeout == forever) [[likely]] {
        return Instant::max();
    }
    const Instant now = Clock::now();
    return now + std::clamp<Clock::duration>(timeout, {}, Instant::max() - now);
}

}  // namespace weft::detail
