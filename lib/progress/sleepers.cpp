#include "progress/sleepers.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <utility>

namespace weft::detail {

Sleepers::Doorbell::Doorbell() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd") {}

void Sleepers::wake() noexcept {
    ++generation_;
    if (simulator_ != nullptr) simulator_->wake();
    if (waiting_ == 0) return;
    const std::scoped_lock lock(mutex_);
    for (Doorbell& doorbell : doorbells_) {
        if (doorbell.state_ != Doorbell::State::waiting) continue;
        doorbell.state_ = Doorbell::State::rung;
        --waiting_;
        eventfd_write(doorbell.descriptor(), 1);
    }
}

Sleepers::Doorbell& Sleepers::subscribe() {
    const std::scoped_lock lock(mutex_);
    const auto unused = std::find_if(doorbells_.begin(), doorbells_.end(), [](const Doorbell& doorbell) {
        return doorbell.state_ == Doorbell::State::unused;
    });
    Doorbell& doorbell = unused != doorbells_.end() ? *unused : doorbells_.emplace_back();
    doorbell.state_ = Doorbell::State::waiting;
    ++waiting_;
    return doorbell;
}

void Sleepers::reset(Doorbell& doorbell, Doorbell::State state) noexcept {
    const std::scoped_lock lock(mutex_);
    const Doorbell::State before = std::exchange(doorbell.state_, state);
    if (state == Doorbell::State::waiting) ++waiting_;
    if (before == Doorbell::State::waiting) --waiting_;
    eventfd_t rings = 0;
    if (before == Doorbell::State::rung) eventfd_read(doorbell.descriptor(), &rings);
}

}  // namespace weft::detail
