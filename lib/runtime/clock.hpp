#pragma once

#include "runtime/world.hpp"

#include <weft/completion.hpp>

#include <algorithm>
#include <chrono>
#include <ctime>

namespace weft::detail {

/// The steady clock, or a simulation's.
struct Clock {
    using duration = Instant::duration;
    using time_point = Instant;

    static Instant now() noexcept { return world != nullptr ? world->now() : std::chrono::steady_clock::now(); }

    /// Up to a few milliseconds behind, and several times cheaper.
    static Instant roughly_now() noexcept {
        if (world != nullptr) [[unlikely]] {
            return world->now();
        }
        timespec time;  // NOLINT(cppcoreguidelines-pro-type-member-init)
        clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
        return Instant(std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec));
    }
};

inline Instant deadline_after(Timeout timeout) noexcept {
    if (timeout == forever) [[likely]] {
        return Instant::max();
    }
    const Instant now = Clock::now();
    return now + std::clamp<Clock::duration>(timeout, {}, Instant::max() - now);
}

}  // namespace weft::detail
