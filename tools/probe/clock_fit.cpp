#include "probe/clock_fit.hpp"

#include "probe/hull.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tool::probe {
namespace {

/// The drifts that have not been ruled out.
struct Drifts {
    double least = -most_drift;
    double most = most_drift;

    /// Keeps only the drifts of lines that pass on or below `high`, and on or above `low`.
    void pass_between(Point high, Point low) noexcept {
        const double run = high.x - low.x;
        const double rise = high.y - low.y;
        if (run > 0) most = std::min(most, rise / run);
        if (run < 0) least = std::max(least, rise / run);
        if (run == 0 && rise < 0) least = std::numeric_limits<double>::infinity();
    }

    [[nodiscard]] bool empty() const noexcept { return least > most; }
    [[nodiscard]] double nearest(double drift) const noexcept { return std::clamp(drift, least, most); }
};

/// The offsets that are possible at one moment.
struct Gap {
    double x = 0;
    double low = -std::numeric_limits<double>::infinity();
    double high = std::numeric_limits<double>::infinity();
};

/// The limits that the samples put on the offset. Points are relative to the first, as a double cannot hold a time of
/// day.
class Corridor {
public:
    explicit Corridor(Ticks ticks) noexcept : ticks_(ticks) {}

    void add(const Sample& sample) {
        ran_backward_ = ran_backward_ || sample.client_sent < last_.client_received ||
                        sample.client_received < sample.client_sent || sample.server_received < last_.server_sent ||
                        sample.server_sent < sample.server_received;
        if (ran_backward_) return;
        if (!first_) first_ = sample;
        last_ = sample;
        ceiling_.add(ceiling_of(sample));
        floor_.add(flipped(floor_of(sample)));
    }

    [[nodiscard]] bool usable() const noexcept { return first_ && !ran_backward_; }
    [[nodiscard]] Nanoseconds first_moment() const noexcept { return first_->client_sent; }
    [[nodiscard]] Nanoseconds first_offset() const noexcept { return first_->server_received - first_->client_sent; }

    [[nodiscard]] Drifts drifts() const noexcept {
        Drifts drifts;
        for (const Point high : ceiling_.corners()) {
            for (const Point low : floor_.corners()) drifts.pass_between(high, flipped(low));
        }
        return drifts;
    }

    [[nodiscard]] Drifts drifts_through(Point point) const noexcept {
        Drifts drifts;
        for (const Point high : ceiling_.corners()) drifts.pass_between(high, point);
        for (const Point low : floor_.corners()) drifts.pass_between(point, flipped(low));
        return drifts;
    }

    /// Halfway along, a hull runs parallel to the least delays. What both directions gain or lose cancels in the mean.
    [[nodiscard]] double likeliest_of(Drifts drifts) const noexcept {
        const double halfway = floor_of(last_).x / 2;
        return (drifts.nearest(ceiling_.slope_at(halfway)) + drifts.nearest(-floor_.slope_at(halfway))) / 2;
    }

    /// In the middle of a sample, by its own limits. The ceiling is before that and the floor after, so the greatest
    /// drift loosens both the most.
    [[nodiscard]] Gap gap_of(const Sample& sample, Drifts drifts) const noexcept {
        const Point high = ceiling_of(sample);
        const Point low = floor_of(sample);
        const double x = std::floor((high.x + low.x) / 2);
        return {x, low.y - drifts.most * (low.x - x), high.y + drifts.most * (x - high.x)};
    }

private:
    static Point flipped(Point point) noexcept { return {point.x, -point.y}; }

    [[nodiscard]] Point point_of(Nanoseconds client, Nanoseconds server) const noexcept {
        return {static_cast<double>(client - first_moment()), static_cast<double>(server - client - first_offset())};
    }

    // A departure's stamp that lags only loosens its limit. An arrival's would tighten it, so that gets a tick added.
    [[nodiscard]] Point ceiling_of(const Sample& sample) const noexcept {
        return point_of(sample.client_sent, sample.server_received + ticks_.server);
    }
    [[nodiscard]] Point floor_of(const Sample& sample) const noexcept {
        return point_of(sample.client_received + ticks_.client, sample.server_sent);
    }

    Ticks ticks_;
    std::optional<Sample> first_;
    Sample last_;
    bool ran_backward_ = false;
    Hull ceiling_;
    Hull floor_;  // upside down
};

}  // namespace

Nanoseconds ClockLine::offset_at(Nanoseconds client_time) const noexcept {
    return offset + std::llround(drift * static_cast<double>(client_time - moment));
}

Nanoseconds ClockLine::forward(const Sample& sample) const noexcept {
    return sample.server_received - sample.client_sent - offset_at(sample.client_sent);
}

Nanoseconds ClockLine::backward(const Sample& sample) const noexcept {
    return sample.client_received - sample.server_sent + offset_at(sample.client_received);
}

std::optional<ClockLine> fit_clocks(const Samples& samples, Ticks ticks) {
    Corridor corridor(ticks);
    samples([&](const Sample& sample) { corridor.add(sample); });
    const Drifts drifts = corridor.drifts();
    if (!corridor.usable() || drifts.empty()) return std::nullopt;

    Gap tightest;
    samples([&](const Sample& sample) {
        const Gap gap = corridor.gap_of(sample, drifts);
        if (gap.high - gap.low < tightest.high - tightest.low) tightest = gap;
    });
    const double centre = std::round((tightest.low + tightest.high) / 2);
    ClockLine line;
    line.moment = corridor.first_moment() + std::llround(tightest.x);
    line.offset = corridor.first_offset() + std::llround(centre);
    line.offset_bound = std::llround(std::ceil(std::max(tightest.high - centre, centre - tightest.low)));

    const bool bounded = drifts.least > -most_drift && drifts.most < most_drift;
    line.drift = bounded ? corridor.likeliest_of(drifts) : drifts.nearest(0);
    // If possible, place the line so that no one-way delay is negative.
    const Drifts causal = corridor.drifts_through({tightest.x, centre});
    if (!causal.empty()) line.drift = causal.nearest(line.drift);
    if (bounded) line.drift_bound = std::max(drifts.most - line.drift, line.drift - drifts.least);
    return line;
}

}  // namespace tool::probe
