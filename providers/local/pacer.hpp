#pragma once

#include <algorithm>
#include <chrono>

namespace weft::detail::local {

/// Says when the network is worth a poll, which may be a system call and many times the cost of polling shared memory.
/// A busy network is polled every time. An idle one gets a small share of the time, whatever its polls cost.
class Pacer {
public:
    using Clock = std::chrono::steady_clock;

    /// Something was posted, or may have come.
    void stir() noexcept { stirred_ = true; }

    [[nodiscard]] bool is_due(Clock::time_point now) const noexcept { return stirred_ || now >= next_; }

    void note_poll(Clock::time_point start, Clock::time_point end, bool had_events) noexcept {
        const Clock::duration cost = end - start;
        // Serving a peer's RMA brings no event, but takes time.
        if (stirred_ || had_events || cost > least_cost_ * 4 + longest_pause) busy_until_ = end + busy_time;
        least_cost_ = std::min(least_cost_, cost);
        stirred_ = false;
        next_ = end < busy_until_ ? end : end + std::min(least_cost_ * pause_for_each_poll, longest_pause);
    }

private:
    static constexpr Clock::duration busy_time = std::chrono::microseconds(200);
    static constexpr Clock::duration longest_pause = std::chrono::microseconds(5);
    static constexpr int pause_for_each_poll = 16;

    Clock::time_point next_;
    Clock::time_point busy_until_;
    Clock::duration least_cost_ = std::chrono::seconds(1);
    bool stirred_ = false;
};

}  // namespace weft::detail::local
