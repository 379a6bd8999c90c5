// The stamps of departures and arrivals.

#include "check/check.hpp"
#include "check/stream.hpp"

#include <fmt/core.h>

#include <optional>

namespace tool::check {
namespace {

/// The adapter's clock cannot be read from here, so only the host's stamps are compared with the time since `began`.
void verify_stamp(Trial& trial, const std::string& what, const weft::Timestamp& stamp, Clock::time_point began) {
    trial.evidence().expect(stamp.source == trial.runtime().provider().timestamps, what + " is on another clock");
    if (stamp.source != weft::TimeSource::host) return;
    const std::chrono::nanoseconds earliest = began.time_since_epoch();
    const std::chrono::nanoseconds latest = Clock::now().time_since_epoch();
    trial.evidence().expect(
        earliest <= stamp.time && stamp.time <= latest,
        fmt::format("{}: expected {} to {} ns, got {}", what, earliest.count(), latest.count(), stamp.time.count()));
}

void stamped_messages(Trial& trial) {
    const Clock::time_point began = Clock::now();
    const auto inspect = [&trial, began](std::size_t number, const weft::Delivery& delivery, weft::Bytes /*payload*/) {
        const std::string what = trial.label("the arrival of message", number);
        const std::optional<weft::Timestamp> stamp = delivery.timestamp();
        trial.evidence().expect(stamp.has_value(), what + " has no stamp");
        if (stamp) verify_stamp(trial, what, *stamp, began);
    };
    Stream& stream = Stream::open(trial, {.sizes = fixed({0, 8, 300, 100'000}), .inspect = inspect});
    trial.meet();  // so that nothing arrives before `began`

    for (std::size_t number = 0; number < stream.outgoing().size(); ++number) {
        auto& stamps = trial.keep<weft::SendTimestamps>();
        stream.send(number, {.timestamps = &stamps});
        trial.await_tracked();
        verify_stamp(trial, fmt::format("the start of send {}", number), stamps.start, began);
        verify_stamp(trial, fmt::format("the end of send {}", number), stamps.end, began);
        trial.evidence().expect(stamps.start.time <= stamps.end.time,
                                fmt::format("send {} ended {} ns before it started", number,
                                            (stamps.start.time - stamps.end.time).count()));
    }
    stream.await_all();
    const bool by_adapter = trial.runtime().provider().timestamps == weft::TimeSource::nic;
    trial.evidence().note(by_adapter ? "by the adapter's clock" : "by the host's clock");
}

void turn_stamps_on(weft::Options& options) {
    if (setting_in_force("WEFT_TIMESTAMPS") == "off") options.settings.timestamps = weft::Timestamps::on;
}

}  // namespace

Checks timestamp_checks() {
    return {{"timestamps", "sends and arrivals have stamps that fit the clock", stamped_messages, turn_stamps_on}};
}

}  // namespace tool::check
