#include "progress/helper.hpp"

#include "progress/wait_policy.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail {

Instant Helper::visit(Instant now) {
    const std::uint32_t turns = core_->turns();
    if (std::exchange(turns_seen_, turns) != turns || core_->has_sleeping_poller()) attended_at_ = busy_at_ = now;
    if (now - attended_at_ < period_) {
        is_armed_ = false;
        due_ = {};
        return attended_at_ + (core_->has_sleeping_poller() ? idle_period(period_) : period_);
    }
    if (now < due_ && core_->is_unused_since_help()) return due_;
    is_armed_ = false;
    return due_ = serve(now);
}

Instant Helper::serve(Instant now) {
    const std::optional<WorkerCore::Help> help = core_->help();
    if (!help) return now + period_;
    if (help->events != 0) has_received_ = true;
    if (help->has_posted) {
        has_posted_ = true;
        busy_at_ = now;
    }
    if (help->idle == Idle::poll) return now;

    // The helper usually shares the program's core. Messages that need no answer must not each take it from the
    // program.
    const bool only_received = std::exchange(has_received_, false) && !has_posted_;
    has_posted_ = false;
    if (only_received) return now + period_;
    is_armed_ = true;
    if (help->idle == Idle::sleep && simulator != nullptr) return help->alarm;
    const Clock::duration longest = longest_sleep(help->idle, now - busy_at_);
    return std::min(help->alarm, now + (help->idle == Idle::nap ? std::min(longest, helper_period) : longest));
}

}  // namespace weft::detail
