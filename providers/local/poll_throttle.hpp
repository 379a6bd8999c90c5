#pragma once

#include <algorithm>
#include <chrono>

namespace weft::detail::local {

/// Decides when to poll the network, which may be a system call and cost many times a poll of shared memory. A busy
/// network is polled every time. An idle one gets a small share of the time, whatever its polls cost.
class PollThrottle {
public:
    using Clock = std::chrono::steady_clock;

    /// Call when something was posted to the network, or may have arrived from it.
    void note_activity() noexcept { had_activity_ = true; }

    [[nodiscard]] bool is_due(Clock::time_point now) const noexcept { return had_activity_ || now >= next_; }

    void note_poll(Clock::time_point start, Clock::time_point end, bool had_events) noexcept {
        const Clock::duration cost = end - start;
        // Serving a peer's RMA produces no event, but shows as a slow poll.
        if (had_activity_ || had_events || cost > least_cost_ * 4 + longest_pause) busy_until_ = end + busy_time;
        least_cost_ = std::min(least_cost_, cost);
        had_activity_ = false;
        next_ = end < busy_until_ ? end : end + std::min(least_cost_ * pause_for_each_poll, longest_pause);
    }

private:
    static constexpr Clock::duration busy_time = std::chrono::microseconds(200);
    static constexpr Clock::duration longest_pause = std::chrono::microseconds(5);
    static constexpr int pause_for_each_poll = 16;

    Clock::time_point next_;
    Clock::time_point busy_until_;
    Clock::duration least_cost_ = std::chrono::seconds(1);
    bool had_activity_ = false;
};

}  // namespace weft::detail::local
