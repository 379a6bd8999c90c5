#pragma once

#include "common/descriptor.hpp"

#include <weft/runtime.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace tool::bench {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// A runtime, and the way that the tests wait on it.
class Bench {
public:
    Bench(const weft::Options& options, bool own_epoll);

    [[nodiscard]] weft::Runtime& runtime() noexcept { return runtime_; }
    [[nodiscard]] weft::Worker& worker() noexcept { return worker_; }
    [[nodiscard]] std::uint32_t rank() const noexcept { return runtime_.rank().value(); }
    [[nodiscard]] bool own_epoll() const noexcept { return epoll_.open(); }

    template <class Predicate>
    void wait_until(Predicate predicate) {
        if (!own_epoll()) {
            worker_.wait_until(predicate);
            return;
        }
        while (!predicate()) {
            if (worker_.progress() == 0 && !predicate() && worker_.arm()) sleep_in_epoll();
        }
        worker_.push();
    }

    // These are collective.

    /// How long `work` took on rank 0, with all ranks starting together.
    Seconds time(const std::function<void()>& work);

    /// How many iterations of `work(iterations)` take about `target`.
    std::uint64_t calibrate(const std::function<void(std::uint64_t)>& work, Seconds target);

    /// The largest of any rank. Known on rank 0 only.
    std::uint64_t peak_resident_bytes();

private:
    void sleep_in_epoll();

    weft::Runtime runtime_;
    weft::Worker& worker_;
    Descriptor epoll_;
};

}  // namespace tool::bench
