#pragma once

#include "common/descriptor.hpp"

#include <weft/worker.hpp>

#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>

namespace tool {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline constexpr Clock::time_point no_deadline = Clock::time_point::max();

/// Waits on a worker, either inside weft or in the tool's own epoll. Another thread can interrupt the wait.
class Waiter {
public:
    explicit Waiter(weft::Worker& worker) noexcept : worker_(worker) {}

    [[nodiscard]] weft::Worker& worker() const noexcept { return worker_; }

    /// Makes later waits sleep in the tool's own epoll, whatever the runtime's `wait` setting is.
    void use_own_epoll();
    [[nodiscard]] bool own_epoll() const noexcept { return epoll_.open(); }

    /// Makes progress until the predicate holds. Returns false if the deadline came first.
    template <class Predicate>
    bool until(Predicate predicate, Clock::time_point deadline = no_deadline) {
        const auto over = [&] { return predicate() || interrupted_; };
        const bool held = own_epoll() ? in_epoll(over, deadline) : worker_.wait_until(over, time_until(deadline));
        throw_if_interrupted();
        return held;
    }

    /// Waits for the operation to end, and throws if it failed.
    void await(const weft::Request& request);

    /// Makes the current or next wait throw `cause`, unless an earlier one is pending. Any thread may call it.
    void interrupt(const std::exception_ptr& cause);

    /// Throws the pending interruption, if there is one, and clears it.
    void throw_if_interrupted() {
        if (interrupted_) std::rethrow_exception(take_interruption());
    }
    std::exception_ptr take_interruption();

private:
    static weft::Timeout time_until(Clock::time_point deadline) noexcept {
        return deadline == no_deadline ? weft::forever : deadline - Clock::now();
    }

    template <class Predicate>
    bool in_epoll(Predicate predicate, Clock::time_point deadline) {
        while (!predicate()) {
            if (time_until(deadline) <= weft::Timeout::zero()) return false;
            // A wake-up from before `arm()` may not show on the descriptor, so check the predicate again.
            if (worker_.progress() == 0 && worker_.arm() && !predicate()) sleep(deadline);
        }
        worker_.push();
        return true;
    }

    void sleep(Clock::time_point deadline);

    weft::Worker& worker_;
    Descriptor epoll_;
    std::atomic<bool> interrupted_ = false;
    std::mutex mutex_;
    std::exception_ptr cause_;
};

}  // namespace tool
