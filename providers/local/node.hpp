#pragma once

#include "local/bell.hpp"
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

/// The ranks of a job that share memory with this one. The workers of a process share it, and once it has been joined
/// it does not change.
class Node {
public:
    static constexpr Place nowhere = std::numeric_limits<Place>::max();

    struct Config {
        std::vector<std::uint32_t> ranks;  // rising, with this one
        std::uint32_t own_rank = 0;
        std::uint32_t job_size = 0;
        std::uint32_t workers = 0;  // in each rank
        std::size_t frame_limit = 0;
        std::size_t frame_bytes = 0;  // for the frames that a worker sends
        std::size_t slot_bytes = 0;   // for all the lanes to a worker
    };

    struct Process {
        Segment segment;
        int copy_error = 0;  // why this process may not copy to and from that one's memory
    };

    /// Makes this process's segment. Throws.
    explicit Node(Config config);

    [[nodiscard]] std::string handle() const;

    /// Maps the segments of all, given in the order of their ranks. Throws.
    void join(std::span<const std::string> handles);

    /// Call once all have joined.
    void seal() noexcept { own_.segment.seal(); }

    /// Why large data is copied twice to some neighbour. Empty if it is to none.
    [[nodiscard]] std::string why_two_copies() const;

    [[nodiscard]] std::uint32_t size() const noexcept { return own_.segment.handle().layout.places; }
    [[nodiscard]] bool is_whole_job() const noexcept { return size() == places_.size(); }
    [[nodiscard]] Place own_place(std::uint32_t worker) const noexcept {
        return places_[std::size_t{config_.own_rank} * config_.workers + worker];
    }
    [[nodiscard]] Place place_of(PeerIndex peer) const noexcept {
        return peer < places_.size() ? places_[peer] : nowhere;
    }
    [[nodiscard]] PeerIndex peer_at(Place place) const noexcept {
        return config_.ranks[place / config_.workers] * config_.workers + place % config_.workers;
    }
    [[nodiscard]] const Process& process_at(Place place) const noexcept { return *processes_[place / config_.workers]; }
    [[nodiscard]] Area area_at(Place place) const noexcept {
        return process_at(place).segment.area(place % config_.workers);
    }
    [[nodiscard]] Bell::Name bell_at(Place place) const noexcept {
        return {process_at(place).segment.handle().nonce, place % config_.workers};
    }
    [[nodiscard]] const Bell& own_bell(Place place) const noexcept { return bells_[place % config_.workers]; }

private:
    Config config_;
    Process own_;
    std::vector<Bell> bells_;
    std::deque<Process> others_;
    std::vector<const Process*> processes_;
    std::vector<Place> places_;  // of each worker of the job
};

}  // namespace weft::detail::local
