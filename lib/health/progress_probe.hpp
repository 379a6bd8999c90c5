#pragma once

#include "base/file_descriptor.hpp"
#include "health/monitor_ports.hpp"
#include "transport/transport.hpp"

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

namespace weft::detail {

/// Finds out whether workers that the fabric does not reach are making progress. Their silence is evidence of a fault
/// only if they are. It asks with UDP datagrams to their monitor ports, and answers such questions for its own rank.
class ProgressProbe {
public:
    ProgressProbe(MonitorPorts& monitor_ports, std::uint64_t job, PeerIndex self,
                  std::uint32_t workers_per_rank) noexcept
        : monitor_ports_(monitor_ports), job_(job), self_(self), workers_per_rank_(workers_per_rank) {}

    /// Call on each tick of the worker. Returns those of `unreached` that have made progress during about ten seconds
    /// of this worker's own progress, in which no other peer was reached either.
    std::vector<PeerIndex> tick(std::span<const PeerIndex> unreached);

private:
    /// A question, and with `ticks` filled in its answer.
    struct Datagram {
        std::uint64_t job = 0;
        PeerIndex worker = 0;
        std::uint32_t ticks = 0;
    };

    struct Progress {
        std::uint32_t ticks = 0;
        unsigned rounds = 0;  // answers that showed more ticks than the last
    };

    void answer_questions();
    void ask(PeerIndex peer);

    MonitorPorts& monitor_ports_;
    std::uint64_t job_;
    PeerIndex self_;
    std::uint32_t workers_per_rank_;
    std::optional<FileDescriptor> socket_;
    std::size_t unreached_ = 0;
    std::unordered_map<PeerIndex, Progress> asked_;
};

}  // namespace weft::detail
