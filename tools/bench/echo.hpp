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

/// The echo test: one server and many clients. In each process the calling thread coordinates the test through the
/// first worker, and sleeps otherwise. Every other worker has its own thread. All processes make the same calls.
class Echo {
public:
    Echo(Session& session, const Options& options);

    Result measure(std::size_t size);

private:
    /// A round ends when every client has made `round_trips`. If that is unset, the server ends it after `duration`.
    struct Round {
        std::optional<std::uint64_t> round_trips;
        Seconds duration{};
    };

    struct Tally {
        std::uint64_t round_trips = 0;
        Seconds elapsed{};
    };

    void connect(std::uint32_t first_client);
    [[nodiscard]] std::deque<WorkerThread> start_echoers();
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
