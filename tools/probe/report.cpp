#include "probe/report.hpp"

#include "common/output.hpp"

#include <array>
#include <cmath>
#include <functional>
#include <utility>

namespace tool::probe {
namespace {

constexpr double ppm = 1e6;

Percentiles percentiles_over(const Spool& samples, const std::function<Nanoseconds(const Sample&)>& delay) {
    return percentiles_of([&](const auto& take) { samples.for_each([&](const Sample& each) { take(delay(each)); }); });
}

void add_fields(Json& object, std::string_view name, const std::optional<Percentiles>& delays) {
    constexpr std::array fields{std::pair{"min", &Percentiles::min}, std::pair{"p50", &Percentiles::p50},
                                std::pair{"p99", &Percentiles::p99}, std::pair{"p999", &Percentiles::p999},
                                std::pair{"max", &Percentiles::max}};
    for (const auto& [suffix, field] : fields) {
        object[fmt::format("{}_{}_ns", name, suffix)] = delays ? Json(*delays.*field) : Json();
    }
}

void print_row(std::string_view name, const std::optional<Percentiles>& delays) {
    if (!delays) return;
    fmt::print("{:<11}", name);
    for (const Nanoseconds delay : {delays->min, delays->p50, delays->p99, delays->p999, delays->max}) {
        fmt::print(" {:>12.3f}", static_cast<double>(delay) / 1e3);
    }
    fmt::print("\n");
}

/// Uses integers, since a double would round the offset between a time-of-day clock and another.
std::string as_seconds(Nanoseconds time) {
    constexpr Nanoseconds second = 1'000'000'000;
    return fmt::format("{}{}.{:09} s", time < 0 ? '-' : '+', std::abs(time / second), std::abs(time % second));
}

}  // namespace

Report::Report(const Spool& samples, const std::optional<ClockLine>& fitted)
    : line(fitted), round_trip(percentiles_over(samples, &Sample::round_trip)) {
    samples.for_each([this](const Sample& sample) {
        if (probes++ == 0) start = sample.client_sent;
        duration = sample.client_received - start;
    });
    if (!line) return;
    forward = percentiles_over(samples, std::bind_front(&ClockLine::forward, *line));
    backward = percentiles_over(samples, std::bind_front(&ClockLine::backward, *line));
}

void Report::print_json(std::string_view provider, std::string_view timestamps) const {
    const bool has_drift = line && line->drift_bound;
    Json object{{"provider", provider},
                {"timestamps", timestamps},
                {"probes", probes},
                {"duration_ns", duration},
                {"offset_ns", line ? Json(line->offset) : Json()},
                {"offset_bound_ns", line ? Json(line->offset_bound) : Json()},
                {"offset_at_ns", line ? Json(line->moment) : Json()},
                {"drift_ppm", has_drift ? Json(line->drift * ppm) : Json()},
                {"drift_bound_ppm", has_drift ? Json(*line->drift_bound * ppm) : Json()}};
    add_fields(object, "rtt", round_trip);
    add_fields(object, "forward", forward);
    add_fields(object, "backward", backward);
    tool::print_json(object);
}

void Report::print_table(std::string_view provider, std::string_view timestamps) const {
    fmt::print("# {} probe{} in {:.3f} s over {}, with {} timestamps\n", probes, probes == 1 ? "" : "s",
               static_cast<double>(duration) / 1e9, provider, timestamps);
    if (line) {
        fmt::print("offset      {} +/- {:.3f} us (the server's clock minus the client's, {:.3f} s into the run)\n",
                   as_seconds(line->offset), static_cast<double>(line->offset_bound) / 1e3,
                   static_cast<double>(line->moment - start) / 1e9);
        if (line->drift_bound) {
            // Round the bound up, and add the rounding error of the drift, so that it is still a bound.
            const double bound = std::ceil(*line->drift_bound * ppm * 1e3 + 0.5) / 1e3;
            fmt::print("drift       {:+.3f} +/- {:.3f} ppm\n", line->drift * ppm, bound);
        } else {
            fmt::print("drift       unknown: the run was too short\n");
        }
    }
    fmt::print("\n{:<11} {:>12} {:>12} {:>12} {:>12} {:>12}\n", "", "min us", "p50 us", "p99 us", "p99.9 us", "max us");
    print_row("round trip", round_trip);
    print_row("forward", forward);
    print_row("backward", backward);
    if (line) fmt::print("\nA path's asymmetry cannot be seen: forward and backward are as uncertain as the offset.\n");
}

}  // namespace tool::probe
