#pragma once

#include "probe/sample.hpp"

#include <weft/timestamp.hpp>

#include <functional>
#include <string_view>

// Which clocks the two ends compare.
namespace tool::probe {

/// What one end has, and asks for.
struct ClockOffer {
    Nanoseconds host_tick = 0;
    bool has_nic = false;
    bool needs_nic = false;
};

/// The adapters' only if both ends have them, since an adapter's offset from a host is not what anyone asks for.
/// Throws if an end needs them all the same.
weft::TimeSource agree_on_source(const ClockOffer& client, const ClockOffer& server);

std::string_view name_of(weft::TimeSource source) noexcept;

/// The step of a clock that is too coarse to tell two reads in a row apart, or else 0: a tick that is shorter than a
/// read is also shorter than a message's way, and cannot make it seem to arrive before it was sent.
Nanoseconds tick_of(const std::function<Nanoseconds()>& read);

Nanoseconds host_time() noexcept;

/// weft's stamp, and for an end whose adapter's stamps go unused the tool's own: before a send, or in a handler.
struct Stamp {
    weft::Timestamp given;
    Nanoseconds host = 0;

    [[nodiscard]] Nanoseconds on(weft::TimeSource source) const;
};

}  // namespace tool::probe
