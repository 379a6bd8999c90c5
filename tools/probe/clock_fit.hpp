#pragma once

#include "probe/sample.hpp"

#include <functional>
#include <optional>

namespace tool::probe {

/// The offset of the server's clock from the client's, as a line over the client's time.
struct ClockLine {
    Nanoseconds moment = 0;  // on the client's clock: the middle of the tightest sample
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

/// The largest drift that is considered, without which one sample would bound nothing. Linux can slew a clock by a
/// tenth, and the two clocks in opposite directions.
inline constexpr double most_drift = 0.25;

/// A sequence of samples, each sent after the reply to the one before. Every call must visit the same samples.
using Samples = std::function<void(const std::function<void(const Sample&)>& take)>;

/// No message arrives before it is sent, so a probe puts a ceiling on the offset, and a reply a floor. The drift's
/// bound covers every line that passes between them all. The offset's comes from the tightest sample alone: those far
/// from it could narrow it only if the drift were exactly steady, and would do so wrongly where it is not.
///
/// Empty if there is no sample, or if no line fits: a clock has stepped or changed its rate.
std::optional<ClockLine> fit_clocks(const Samples& samples, Ticks ticks);

}  // namespace tool::probe
