#pragma once

#include "bench/echo_ends.hpp"
#include "bench/options.hpp"
#include "bench/result.hpp"
#include "common/session.hpp"

#include <sched.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

namespace tool::bench {

/// One server and many clients. In every process the calling thread steers with the first worker, and sleeps
/// otherwise. Each further worker has a thread. Every process makes the same calls.
class Echo {
public:
    Echo(Session& session, const Options& options);

    Result measure(std::size_t size);

private:
    /// It ends when every client has made `round_trips`, or without them at a signal after `duration`.
    struct Round {
        std::optional<std::uint64_t> round_trips;
        Seconds duration{};
    };

    struct Tally {
        std::uint64_t round_trips = 0;
        Seconds elapsed{};
    };

    void connect(std::uint32_t first_client);
    [[nodiscard]] std::deque<Attendant> start_echoers();
    Tally run(const Round& round);
    Tally serve(const Round& round);
    Tally call(const Round& round);

    Session& session_;
    Team& team_;
    const Options& options_;
    std::uint32_t server_threads_ = 0;
    std::uint32_t clients_ = 0;
    std::vector<cpu_set_t> cores_;
    std::deque<Echoer> echoers_;
    std::deque<Caller> callers_;
};

}  // namespace tool::bench
