#pragma once

#include "transport/transport.hpp"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <random>
#include <utility>

namespace weft::detail {

/// The discrete-event core of a simulation: the virtual clock, the scheduled events, and the random numbers that time
/// them.
class EventQueue {
public:
    using Entry = std::pair<Time, std::uint64_t>;

    EventQueue(std::uint64_t seed, Time latency) : random_(seed), latency_(latency) {}

    [[nodiscard]] Time now() const noexcept { return now_; }
    /// The time `duration` from now. It saturates instead of overflowing.
    [[nodiscard]] Time after(Time duration) const noexcept {
        return now_ + std::clamp(duration, Time(), Time::max() - now_);
    }
    [[nodiscard]] Time next() const noexcept { return entries_.empty() ? Time::max() : entries_.begin()->first.first; }
    [[nodiscard]] bool empty() const noexcept { return entries_.empty(); }

    /// Events with the same time run in the order in which they were scheduled.
    Entry schedule(Time time, std::function<void()> event) {
        return entries_.emplace(Entry{std::max(time, now_), ++serial_}, std::move(event)).first->first;
    }
    void remove(const Entry& entry) noexcept { entries_.erase(entry); }

    void run_next() {
        const auto entry = entries_.extract(entries_.begin());
        now_ = entry.key().first;
        entry.mapped()();
    }
    /// Advances the clock without running anything. `time` must be before `next()`.
    void skip_to(Time time) noexcept { now_ = time; }

    // The standard's distributions differ between libraries, and a seed must give the same run everywhere.
    std::uint64_t below(std::uint64_t limit) { return limit != 0 ? random_() % limit : 0; }
    Time up_to(Time most) { return Time(below(static_cast<std::uint64_t>(most.count()) + 1)); }
    [[nodiscard]] std::mt19937_64& random() noexcept { return random_; }

    /// A frame's latency. Long delays are far more common here than on a real fabric, because they cause the rare
    /// orderings.
    Time frame_delay() {
        const std::uint64_t luck = below(64);
        if (luck == 0) return up_to(100 * latency_);
        return latency_ / 2 + up_to(luck < 8 ? 10 * latency_ : latency_);
    }
    Time turn_time() { return Time(1) + up_to(below(256) == 0 ? 100 * latency_ : latency_ / 8); }

private:
    std::mt19937_64 random_;
    Time latency_;
    Time now_{};
    std::uint64_t serial_ = 0;
    std::map<Entry, std::function<void()>> entries_;
};

}  // namespace weft::detail
