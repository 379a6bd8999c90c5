#pragma once

#include "probe/sample.hpp"

#include <weft/timestamp.hpp>

#include <functional>
#include <string_view>

// Which clocks the two ends compare.
namespace tool::probe {

/// The clocks that one end has, and whether it requires the adapter's.
struct ClockOffer {
    Nanoseconds host_tick = 0;
    bool has_nic = false;
    bool needs_nic = false;
};

/// Chooses the adapters' clocks only if both ends have them, since the offset of an adapter from a host is of no use.
/// Throws if one end requires them and the other has none.
weft::TimeSource agree_on_source(const ClockOffer& client, const ClockOffer& server);

std::string_view name_of(weft::TimeSource source) noexcept;

/// Returns the resolution of a clock on which two consecutive reads can be equal, and 0 for a finer clock. A tick that
/// is shorter than a read is also shorter than a message's flight, so it cannot make an arrival precede its send.
Nanoseconds tick_of(const std::function<Nanoseconds()>& read);

Nanoseconds host_time() noexcept;

/// weft's stamp, and the tool's own for an end that does not use its adapter's. The tool reads the clock before a send,
/// or in the handler.
struct Stamp {
    weft::Timestamp given;
    Nanoseconds host = 0;

    [[nodiscard]] Nanoseconds on(weft::TimeSource source) const;
};

}  // namespace tool::probe
