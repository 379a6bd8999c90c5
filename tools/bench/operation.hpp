#pragma once

#include "bench/bench.hpp"
#include "bench/histogram.hpp"
#include "common/pattern.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

// What the tests of latency and rate share. Each is a class that every rank makes and calls alike:
//
//     one_by_one(count, histogram)   takes steps of `legs` operations, and each ends before the next begins
//     stream(count)                  posts operations a window at a time
namespace tool::bench {

inline constexpr std::uint64_t no_window = std::numeric_limits<std::uint64_t>::max();

struct Shape {
    std::size_t size = 0;
    std::uint64_t window = no_window;
    bool verify = false;

    /// How many operations may be pending: a window, unless that would take too much memory.
    [[nodiscard]] std::size_t depth() const noexcept {
        constexpr std::size_t most = 1024;
        const std::size_t fit = verify && size != 0 ? verified_bytes_in_flight / size : most;
        return std::clamp<std::size_t>(std::min<std::uint64_t>(window, fit), 1, most);
    }
};

/// Without a histogram it reads no clock.
template <class Step>
void repeat(std::uint64_t count, Histogram* histogram, Step step) {
    Clock::time_point last = histogram != nullptr ? Clock::now() : Clock::time_point();
    for (; count != 0; --count) {
        step();
        if (histogram != nullptr) {
            const Clock::time_point now = Clock::now();
            histogram->add(now - std::exchange(last, now));
        }
    }
}

/// Calls `run(length)` for each window. The last may be shorter.
template <class Run>
void in_windows(std::uint64_t count, std::uint64_t window, Run run) {
    while (count != 0) {
        const std::uint64_t length = std::min(count, window);
        run(length);
        count -= length;
    }
}

/// Waits in the way that the user chose, and throws if the operation failed.
inline void await(Bench& bench, const weft::Request& request) {
    const auto ended = [&] { return !request.status().pending(); };
    if (!ended()) bench.wait_until(ended);
    request.status().throw_if_failed();
}

/// Operations that are pending, each in a slot that is used again once it has ended.
class Pipeline {
public:
    Pipeline(Bench& bench, std::size_t depth) : bench_(bench), requests_(depth) {}

    [[nodiscard]] std::size_t depth() const noexcept { return requests_.size(); }

    /// Calls `post(slot, request)` `count` times, and `ended(slot)` for each in the same order. Returns after the last.
    template <class Post, class Ended>
    void run(std::uint64_t count, Post post, Ended ended) {
        std::size_t oldest = 0;
        std::size_t pending = 0;
        for (; pending < depth() && count != 0; ++pending, --count) post(pending, requests_[pending]);
        while (pending != 0) {
            await(bench_, requests_[oldest]);
            ended(oldest);
            if (count != 0) {
                post(oldest, requests_[oldest]);
                --count;
            } else {
                --pending;
            }
            if (++oldest == depth()) oldest = 0;
        }
    }

    template <class Post>
    void run(std::uint64_t count, Post post) {
        run(count, post, [](std::size_t /*slot*/) {});
    }

private:
    Bench& bench_;
    std::vector<weft::Request> requests_;
};

}  // namespace tool::bench
