#pragma once

#include "probe/hull.hpp"
#include "probe/sample.hpp"

#include <optional>

namespace tool::probe {

/// The offset of the server's clock from the client's, as a line over the client's time.
struct ClockLine {
    Nanoseconds moment = 0;  // on the client's clock: where the bound is tightest
    Nanoseconds offset = 0;  // at that moment
    Nanoseconds offset_bound = 0;
    double drift = 0;                   // what the offset gains in a unit of time
    std::optional<double> drift_bound;  // empty if the samples are too close together to give one

    [[nodiscard]] Nanoseconds offset_at(Nanoseconds client_time) const noexcept;
    [[nodiscard]] Nanoseconds forward(const Sample& sample) const noexcept;
    [[nodiscard]] Nanoseconds backward(const Sample& sample) const noexcept;
};

/// By how much each end's stamps may lag its clock.
struct Ticks {
    Nanoseconds client = 0;
    Nanoseconds server = 0;
};

/// Finds every line under which no message arrives before it is sent. A probe puts a ceiling on the offset, and a reply
/// a floor. The bounds cover all the lines that pass between, so they hold however the delays are split.
class ClockFit {
public:
    /// Without a limit one sample would bound nothing. Linux can steer a clock by a tenth, and two in opposite ways.
    static constexpr double most_drift = 0.25;

    explicit ClockFit(Ticks ticks) noexcept : ticks_(ticks) {}

    /// Each was sent after the one before had its reply.
    void add(const Sample& sample);

    /// Empty if there is no sample, or if no line fits: a clock has stepped or changed its rate.
    [[nodiscard]] std::optional<ClockLine> line() const;

private:
    Ticks ticks_;
    std::optional<Sample> first_;  // points are relative to it, since a double cannot hold a time of day
    Sample last_;
    bool ran_backward_ = false;
    Hull ceiling_;
    Hull floor_;  // upside down
};

}  // namespace tool::probe
