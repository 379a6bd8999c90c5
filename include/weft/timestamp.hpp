#pragma once

#include <chrono>
#include <cstdint>

namespace weft {

// NOLINTBEGIN(performance-enum-size): the C API shares this layout
/// The clock of a worker's timestamps.
enum class TimeSource : std::int32_t {
    host = 1,  ///< `std::chrono::steady_clock`.
    nic,       ///< The adapter's. It tells the time of day only if PTP steers it, and no two adapters need agree.
};

/// What a timestamp marks. Only `arrived` and `acknowledged` are taken by the adapter itself.
enum class Moment : std::int32_t {
    posted = 1,    ///< Just before the message was handed to the provider, so never after it left.
    acknowledged,  ///< The receiving adapter's acknowledgement came back. That includes a round trip and any retries.
    ended,         ///< weft found that the send had ended. This says nothing of when the message arrived.
    arrived,       ///< The adapter took the message in.
    noticed,       ///< weft found that the message had come, so never before it arrived.
};
// NOLINTEND(performance-enum-size)

struct Timestamp {
    std::chrono::nanoseconds time = {};  ///< Since the epoch of its clock.
    TimeSource source = TimeSource::host;
    Moment moment = Moment::posted;
};

/// The two ends of a send, on one clock.
struct SendTimestamps {
    Timestamp start;  ///< `posted`.
    Timestamp end;    ///< `acknowledged` or `ended`.
};

}  // namespace weft
