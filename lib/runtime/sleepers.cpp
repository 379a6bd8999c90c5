#include "runtime/sleepers.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <utility>

namespace weft::detail {

Sleepers::Bell::Bell() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd") {}

void Sleepers::wake() noexcept {
    ++generation_;
    if (world_ != nullptr) world_->wake();
    if (waiting_ == 0) return;
    const std::scoped_lock lock(mutex_);
    for (Bell& bell : bells_) {
        if (bell.state_ != Bell::State::waiting) continue;
        bell.state_ = Bell::State::rung;
        --waiting_;
        eventfd_write(bell.descriptor(), 1);
    }
}

Sleepers::Bell& Sleepers::enlist() {
    const std::scoped_lock lock(mutex_);
    const auto unused =
        std::find_if(bells_.begin(), bells_.end(), [](const Bell& bell) { return bell.state_ == Bell::State::unused; });
    Bell& bell = unused != bells_.end() ? *unused : bells_.emplace_back();
    bell.state_ = Bell::State::waiting;
    ++waiting_;
    return bell;
}

void Sleepers::reset(Bell& bell, Bell::State state) noexcept {
    const std::scoped_lock lock(mutex_);
    const Bell::State before = std::exchange(bell.state_, state);
    if (state == Bell::State::waiting) ++waiting_;
    if (before == Bell::State::waiting) --waiting_;
    eventfd_t rings = 0;
    if (before == Bell::State::rung) eventfd_read(bell.descriptor(), &rings);
}

}  // namespace weft::detail
