#include "progress/event_descriptor.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <utility>

namespace weft::detail {

EventDescriptor::EventDescriptor(WorkerCore& core)
    : core_(core),
      epoll_(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"),
      timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd_create"),
      doorbell_(core.sleepers().subscribe()) {
    for (const int descriptor : {timer_.get(), doorbell_.descriptor(), core.connection_manager().descriptor()}) {
        if (descriptor >= 0) watch_descriptor(epoll_.get(), descriptor, EPOLLIN);
    }
    for (const int descriptor : core.wait_descriptors()) watch_descriptor(epoll_.get(), descriptor, EPOLLIN);
}

bool EventDescriptor::arm() {
    const auto lock = core_.guard();
    const std::uint64_t generation = core_.sleepers().generation();
    const std::uint64_t events = core_.events();
    const std::uint64_t own_wakes = core_.push() ? 1 : 0;
    core_.sleepers().rearm(doorbell_);
    const bool woken = std::exchange(generation_seen_, generation + own_wakes) != generation ||
                       core_.sleepers().generation() != generation_seen_;
    const Idle rest = woken || core_.events() != events || core_.has_pending_error()
                          ? Idle::poll
                          : core_.prepare_to_sleep(Caller::program);
    if (rest == Idle::poll) return false;

    const Clock::time_point now = Clock::now();
    if (std::exchange(events_seen_, core_.events()) != core_.events()) idle_since_ = now;
    // Wait at least 1 ns, because a time of 0 would disarm the timer.
    const Clock::duration left =
        std::clamp(core_.next_alarm() - now, Clock::duration(1), longest_sleep(rest, now - idle_since_));
    const itimerspec once{{}, {0, std::chrono::nanoseconds(left).count()}};
    timerfd_settime(timer_.get(), 0, &once, nullptr);
    return true;
}

}  // namespace weft::detail
