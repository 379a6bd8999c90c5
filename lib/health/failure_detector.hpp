#pragma once

#include "base/instant.hpp"
#include "base/log.hpp"
#include "health/monitor_ports.hpp"

#include <poll.h>

#include <cstdint>
#include <deque>
#include <list>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace weft::detail {

/// Monitors other ranks for one worker, by keeping a connection to each one's monitor port. A connection that ends is
/// reopened; only a refusal, or a host that stays unreachable, counts as a failure. If there are more ranks to monitor
/// than file descriptors to spare, the ranks are monitored in rotation.
class FailureDetector {
public:
    struct Failure {
        std::uint32_t rank = 0;
        std::string cause;
    };

    /// `workers` is the number of detectors that share this process's file descriptors.
    FailureDetector(const MonitorPorts& monitor_ports, std::size_t workers, Log log);

    void monitor(std::uint32_t rank);
    /// Returns the ranks that have been found dead since the last call. Each rank is reported once. It never blocks.
    std::vector<Failure> check(Instant now);

private:
    struct Watch {
        std::uint32_t rank;
        MonitorSocket socket;
        Instant opened;
    };

    /// The cause of the rank's failure, or an empty string if this error does not prove one.
    std::string failure_cause(const Watch& watched, int error, Instant now);
    void open_sockets(Instant now);
    bool rotate_out_oldest();

    const MonitorPorts& monitor_ports_;
    Log log_;
    std::size_t max_sockets_;
    std::unordered_set<std::uint32_t> monitored_;
    std::deque<std::uint32_t> waiting_;  // ranks that wait for a socket
    std::list<Watch> watches_;           // the oldest first
    std::vector<pollfd> states_;         // a member, so that `check` allocates nothing
    std::unordered_map<std::uint32_t, Instant> unreachable_since_;
    bool warned_ = false;
};

}  // namespace weft::detail
