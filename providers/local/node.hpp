#pragma once

#include "local/doorbell.hpp"
#include "local/segment.hpp"
#include "transport/transport.hpp"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <span>
#include <string>
#include <vector>

namespace weft::detail::local {

/// The ranks of a job that share memory with this one. All workers of a process use the same `Node`, which does not
/// change after `join`.
class Node {
public:
    static constexpr LocalIndex not_local = std::numeric_limits<LocalIndex>::max();

    struct Config {
        std::vector<std::uint32_t> ranks;  // in ascending order, including this rank
        std::uint32_t own_rank = 0;
        std::uint32_t job_size = 0;
        std::uint32_t workers = 0;  // in each rank
        std::size_t frame_limit = 0;
        std::size_t frame_bytes = 0;  // for the frames that a worker sends
        std::size_t slot_bytes = 0;   // for all the rings into one worker
    };

    struct Process {
        Segment segment;
        int copy_error = 0;  // the errno if this process may not copy to and from that one
    };

    /// Creates this process's segment. Throws if that fails.
    explicit Node(Config config);

    /// This process's `SegmentHandle` as bytes, for the other ranks to pass to `join`.
    [[nodiscard]] std::string handle() const;

    /// Maps every rank's segment. The handles are in the order of `Config::ranks`. Throws if one cannot be mapped.
    void join(std::span<const std::string> handles);

    /// Closes this process's segment to further processes. Call it once all ranks have joined.
    void seal() noexcept { own_.segment.seal(); }

    /// Why single-copy transfers are impossible with some local peer. Empty if they work with all.
    [[nodiscard]] std::string why_two_copies() const;

    [[nodiscard]] std::uint32_t size() const noexcept { return own_.segment.handle().layout.local_workers; }
    [[nodiscard]] bool is_whole_job() const noexcept { return size() == local_indices_.size(); }
    [[nodiscard]] LocalIndex own_index(std::uint32_t worker) const noexcept {
        return local_indices_[std::size_t{config_.own_rank} * config_.workers + worker];
    }
    [[nodiscard]] LocalIndex index_of(PeerIndex peer) const noexcept {
        return peer < local_indices_.size() ? local_indices_[peer] : not_local;
    }
    [[nodiscard]] PeerIndex peer_at(LocalIndex local_index) const noexcept {
        return config_.ranks[local_index / config_.workers] * config_.workers + local_index % config_.workers;
    }
    [[nodiscard]] const Process& process_at(LocalIndex local_index) const noexcept {
        return *processes_[local_index / config_.workers];
    }
    [[nodiscard]] Area area_at(LocalIndex local_index) const noexcept {
        return process_at(local_index).segment.area(local_index % config_.workers);
    }
    [[nodiscard]] Doorbell::Name doorbell_at(LocalIndex local_index) const noexcept {
        return {process_at(local_index).segment.handle().nonce, local_index % config_.workers};
    }
    [[nodiscard]] const Doorbell& own_doorbell(LocalIndex local_index) const noexcept {
        return doorbells_[local_index % config_.workers];
    }

private:
    Config config_;
    Process own_;
    std::vector<Doorbell> doorbells_;
    std::deque<Process> others_;
    std::vector<const Process*> processes_;
    std::vector<LocalIndex> local_indices_;  // for each worker of the job
};

}  // namespace weft::detail::local
