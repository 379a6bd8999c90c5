#pragma once

#include "transport/transport.hpp"

#include <infiniband/verbs.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace weft::detail::verbs {

/// Turns an adapter's raw completion stamps into nanoseconds. With mlx5's clock information they are on the clock that
/// PTP steers. Without it they count from the adapter's own zero, at its nominal rate. One thread uses it at a time.
class NicClock {
public:
    /// Empty if the device has a clock. Otherwise a clause such as "rxe0 takes no completion timestamps".
    static std::string why_absent(ibv_context* context);

    /// The device must have a clock, and must outlive this object. Throws if the clock cannot be read.
    explicit NicClock(ibv_context* context);

    /// Reads the counter across the bus, which is far slower than reading the host's clock.
    Time now() noexcept;

    /// Cheap. Call it before a batch is converted, and not between `ibv_start_poll` and `ibv_end_poll`: it may wait.
    void keep_fresh() noexcept;

    /// The timestamp must be within half the counter's period of now: days with 48 bits, and centuries with mlx5's 63.
    [[nodiscard]] Time to_time(std::uint64_t ticks) const noexcept;

    /// A failure, once for each outage, if the clock could not be read and times may be wrong.
    Status take_fault();

private:
    __extension__ using Wide = __int128;
    using HostClock = std::chrono::steady_clock;

    /// What the kernel says of the tick `anchor_`. A tick lasts `mult >> shift` ns, and `fraction` has that scale too.
    struct Steering {
        std::uint64_t low_ticks = 0;
        std::uint64_t nanoseconds = 0;
        std::uint64_t fraction = 0;
        std::uint32_t mult = 0;
        std::uint32_t shift = 0;
        std::uint64_t low_mask = 0;

        bool operator==(const Steering&) const = default;
    };

    int read_steering(Steering& steering) const noexcept;
    int follow_kernel() noexcept;
    int follow_counter() noexcept;
    void note(int error) noexcept;

    ibv_context* context_;
    std::uint64_t mask_ = 0;
    std::uint64_t kilohertz_ = 0;
    std::uint64_t anchor_ = 0;  // a recent value of the counter, from which stamps are measured

    std::optional<Steering> steering_;

    // Without steering:
    Wide unwrapped_anchor_ = 0;
    HostClock::time_point anchored_at_;
    Time anchor_life_{};

    bool failing_ = false;
    int unreported_ = 0;
};

}  // namespace weft::detail::verbs
