#include "probe/stamps.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>

namespace tool::probe {

weft::TimeSource agree_on_source(const ClockOffer& client, const ClockOffer& server) {
    if (client.has_nic && server.has_nic) return weft::TimeSource::nic;
    if (!client.needs_nic && !server.needs_nic) return weft::TimeSource::host;
    const bool at_client = client.needs_nic;
    throw std::runtime_error(fmt::format(
        "the {} requires the adapter's timestamps, but the {} has only the host's. Give it --timestamps nic "
        "too, to see why.",
        at_client ? "client" : "server", at_client ? "server" : "client"));
}

std::string_view name_of(weft::TimeSource source) noexcept {
    return source == weft::TimeSource::nic ? "nic" : "host";
}

Nanoseconds tick_of(const std::function<Nanoseconds()>& read) {
    constexpr int steps_to_see = 100;
    bool coarse = false;
    Nanoseconds least_step = latest_stamp;
    Nanoseconds before = read();
    for (int steps = 0; steps < steps_to_see;) {
        const Nanoseconds now = read();
        if (now == before) {
            coarse = true;
            continue;
        }
        least_step = std::min(least_step, now - before);
        before = now;
        ++steps;
    }
    // The tick need not be a whole number of nanoseconds, and each stamp is rounded down to one.
    return coarse ? least_step + 2 : 0;
}

Nanoseconds host_time() noexcept {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Nanoseconds Stamp::on(weft::TimeSource source) const {
    if (given.source == source) return given.time.count();
    if (source == weft::TimeSource::host) return host;
    throw std::runtime_error("a probe did not get the adapter's timestamp. Use --timestamps host on this path.");
}

}  // namespace tool::probe
