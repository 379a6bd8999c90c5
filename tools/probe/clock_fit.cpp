#include "probe/clock_fit.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tool::probe {
namespace {

/// The drifts that have not been ruled out.
struct Drifts {
    double least = -ClockFit::most_drift;
    double most = ClockFit::most_drift;

    /// Keeps those of the lines that pass on or below `high`, and on or above `low`.
    void pass_between(Point high, Point low) noexcept {
        const double run = high.x - low.x;
        const double rise = high.y - low.y;
        if (run > 0) most = std::min(most, rise / run);
        if (run < 0) least = std::max(least, rise / run);
        if (run == 0 && rise < 0) least = std::numeric_limits<double>::infinity();
    }

    /// Unlike std::clamp it bears with a range that rounding has emptied.
    [[nodiscard]] double nearest(double drift) const noexcept { return std::min(std::max(drift, least), most); }
};

/// The offsets that are possible at one moment.
struct Gap {
    double x = 0;
    double low = -std::numeric_limits<double>::infinity();
    double high = std::numeric_limits<double>::infinity();
};

Point flipped(Point point) noexcept {
    return {point.x, -point.y};
}

Nanoseconds first_ceiling(const Sample& first) noexcept {
    return first.server_received - first.client_sent;
}

Drifts possible_drifts(const Hull& ceiling, const Hull& floor) noexcept {
    Drifts drifts;
    for (const Point high : ceiling.corners()) {
        for (const Point low : floor.corners()) drifts.pass_between(high, flipped(low));
    }
    return drifts;
}

// Its width changes linearly between corners, so it is least at one.
Gap narrowest_gap(const Hull& ceiling, const Hull& floor, Drifts drifts) noexcept {
    Gap narrowest;
    for (const Hull* const hull : {&ceiling, &floor}) {
        for (const Point corner : hull->corners()) {
            const Gap gap{corner.x, -floor.highest(corner.x, -drifts.most, -drifts.least),
                          ceiling.highest(corner.x, drifts.least, drifts.most)};
            if (gap.high - gap.low < narrowest.high - narrowest.low) narrowest = gap;
        }
    }
    return narrowest;
}

Drifts drifts_through(Point point, const Hull& ceiling, const Hull& floor) noexcept {
    Drifts drifts;
    for (const Point high : ceiling.corners()) {
        if (high.x != point.x) drifts.pass_between(high, point);
    }
    for (const Point low : floor.corners()) {
        if (low.x != point.x) drifts.pass_between(point, flipped(low));
    }
    return drifts;
}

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

// A departure's stamp that lags only loosens its limit. An arrival's would tighten it, so that gets a tick added.
void ClockFit::add(const Sample& sample) {
    ran_backward_ = ran_backward_ || sample.client_sent < last_.client_received ||
                    sample.client_received < sample.client_sent || sample.server_received < last_.server_sent ||
                    sample.server_sent < sample.server_received;
    if (ran_backward_) return;
    if (!first_) first_ = sample;
    last_ = sample;

    const auto point = [this](Nanoseconds client, Nanoseconds server) {
        return Point{static_cast<double>(client - first_->client_sent),
                     static_cast<double>(server - client - first_ceiling(*first_))};
    };
    ceiling_.add(point(sample.client_sent, sample.server_received + ticks_.server));
    floor_.add(flipped(point(sample.client_received + ticks_.client, sample.server_sent)));
}

std::optional<ClockLine> ClockFit::line() const {
    if (!first_ || ran_backward_) return std::nullopt;
    const Drifts drifts = possible_drifts(ceiling_, floor_);
    if (drifts.least > drifts.most) return std::nullopt;

    const Gap gap = narrowest_gap(ceiling_, floor_, drifts);
    const double centre = (gap.low + gap.high) / 2;
    const double rounded = std::round(centre);
    ClockLine line;
    line.moment = first_->client_sent + std::llround(gap.x);
    line.offset = first_ceiling(*first_) + std::llround(rounded);
    line.offset_bound = std::llround(std::ceil(std::max(gap.high - rounded, rounded - gap.low)));

    // Halfway along, a hull runs parallel to the least delays. What both directions gain or lose cancels in the mean.
    const double halfway = static_cast<double>(last_.client_received - first_->client_sent) / 2;
    const double likeliest =
        (drifts.nearest(ceiling_.slope_at(halfway)) + drifts.nearest(-floor_.slope_at(halfway))) / 2;
    const bool bounded = drifts.least > -most_drift && drifts.most < most_drift;
    line.drift = drifts_through({gap.x, centre}, ceiling_, floor_).nearest(bounded ? likeliest : 0);
    if (bounded) line.drift_bound = std::max(drifts.most - line.drift, line.drift - drifts.least);
    return line;
}

}  // namespace tool::probe
