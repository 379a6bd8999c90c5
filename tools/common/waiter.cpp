#include "common/waiter.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <utility>

namespace tool {

void Waiter::use_own_epoll() {
    if (own_epoll()) return;
    epoll_ = Descriptor(checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"));
    epoll_event event{};
    event.events = EPOLLIN;
    checked(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, worker_.descriptor(), &event), "epoll_ctl");
}

void Waiter::await(const weft::Request& request) {
    until([&] { return !request.status().pending(); });
    request.status().throw_if_failed();
}

void Waiter::sleep(Clock::time_point deadline) {
    const auto left = std::clamp<weft::Timeout>(time_until(deadline), {}, std::chrono::hours(1));
    const auto milliseconds = static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count());
    epoll_event event{};
    epoll_wait(epoll_.get(), &event, 1, deadline == no_deadline ? -1 : milliseconds);
}

void Waiter::interrupt(const std::exception_ptr& cause) {
    {
        const std::scoped_lock lock(mutex_);
        if (!cause_) cause_ = cause;
        interrupted_ = true;
    }
    worker_.wake();
}

std::exception_ptr Waiter::take_interruption() {
    const std::scoped_lock lock(mutex_);
    interrupted_ = false;
    return std::exchange(cause_, nullptr);
}

}  // namespace tool
