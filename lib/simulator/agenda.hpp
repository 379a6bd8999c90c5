#pragma once

#include "transport/transport.hpp"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <random>
#include <utility>

namespace weft::detail {

/// Virtual time, what is to happen in it, and the chance that decides when.
class Agenda {
public:
    using Entry = std::pair<Time, std::uint64_t>;

    Agenda(std::uint64_t seed, Time latency) : random_(seed), latency_(latency) {}

    [[nodiscard]] Time now() const noexcept { return now_; }
    /// It saturates.
    [[nodiscard]] Time after(Time duration) const noexcept {
        return now_ + std::clamp(duration, Time(), Time::max() - now_);
    }
    [[nodiscard]] Time next() const noexcept { return entries_.empty() ? Time::max() : entries_.begin()->first.first; }
    [[nodiscard]] bool empty() const noexcept { return entries_.empty(); }

    /// Those of one time happen in the order entered.
    Entry enter(Time time, std::function<void()> happening) {
        return entries_.emplace(Entry{std::max(time, now_), ++serial_}, std::move(happening)).first->first;
    }
    void remove(const Entry& entry) noexcept { entries_.erase(entry); }

    void run_next() {
        const auto entry = entries_.extract(entries_.begin());
        now_ = entry.key().first;
        entry.mapped()();
    }
    /// For a time before `next()`.
    void skip_to(Time time) noexcept { now_ = time; }

    // The standard's distributions differ between libraries, and a seed should not.
    std::uint64_t below(std::uint64_t limit) { return limit != 0 ? random_() % limit : 0; }
    Time up_to(Time most) { return Time(below(static_cast<std::uint64_t>(most.count()) + 1)); }
    [[nodiscard]] std::mt19937_64& random() noexcept { return random_; }

    /// Orders that are rare on a real fabric come from its rare delays, so those are common here.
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
