#pragma once

#include "bootstrap/inquiry.hpp"
#include "connection/lookout.hpp"
#include "connection/switchboard.hpp"
#include "protocol/engine.hpp"
#include "runtime/clock.hpp"

#include <optional>
#include <vector>

namespace weft::detail {

/// What a worker does by the clock. It ends operations at their deadlines, and about ten times a second looks for
/// peers that have died or gone silent, and for a question from the launcher. It is used under the worker's lock.
class Timekeeper {
public:
    Timekeeper(Engine& engine, const Switchboard& switchboard, Transport& transport) noexcept
        : engine_(engine), switchboard_(switchboard), transport_(transport) {}

    /// Either may be null, and must outlive this.
    void begin(Beacons* beacons, const Inquiry* inquiry, Log log);
    void end() noexcept { lookout_.reset(); }

    /// Returns how many operations it ended. Most calls only read the cheap clock.
    std::size_t keep() {
        const Instant now = Clock::roughly_now();
        engine_.set_time(now.time_since_epoch());
        return now >= next_tick_ || engine_.deadlines().next() != never || world != nullptr ? act() : 0;
    }

    /// When a sleep must end at the latest. Outside a simulation no sleep is long enough to miss a tick.
    Instant prepare_to_sleep();

    /// What the worker waits for, in its job and its connections.
    [[nodiscard]] Reasons explain();

private:
    std::size_t act();
    void tick(Instant now);
    void mind(PeerIndex peer);
    void mind_newly_used();
    bool bury(const Lookout::Absence& absence);
    void answer_inquiry();

    Engine& engine_;
    const Switchboard& switchboard_;
    Transport& transport_;
    std::optional<Lookout> lookout_;
    const Inquiry* inquiry_ = nullptr;  // until it has been answered
    std::vector<Lookout::Absence> absent_;
    Instant next_tick_;
};

}  // namespace weft::detail
