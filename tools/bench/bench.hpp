#pragma once

#include "common/team.hpp"

#include <weft/runtime.hpp>

#include <cstdint>
#include <functional>
#include <string>

namespace tool::bench {

/// A worker's part in a test. The tests call the team's members ranks, however they were started.
class Bench {
public:
    Bench(const weft::Runtime& runtime, Team& team) noexcept
        : provider_(runtime.provider()),
          team_(team),
          waiter_(team.waiter()),
          worker_(waiter_.worker()),
          rank_(team.role()),
          ranks_(team.size()) {}

    [[nodiscard]] const weft::ProviderInfo& provider() const noexcept { return provider_; }
    [[nodiscard]] Team& team() noexcept { return team_; }
    [[nodiscard]] weft::Worker& worker() noexcept { return worker_; }
    [[nodiscard]] std::uint32_t rank() const noexcept { return rank_; }
    [[nodiscard]] std::uint32_t ranks() const noexcept { return ranks_; }
    [[nodiscard]] bool own_epoll() const noexcept { return waiter_.own_epoll(); }

    /// Not for timed loops.
    [[nodiscard]] weft::Peer peer(std::uint32_t rank) const { return team_.peer(rank); }

    /// What carries the traffic between the first rank and the last.
    [[nodiscard]] std::string farthest_provider() const {
        return worker_.provider_to(peer(rank_ == 0 ? ranks_ - 1 : 0));
    }

    /// The rank of another member. Only a pair can be connections or threads, whose peers do not say.
    [[nodiscard]] std::uint32_t rank_of(weft::Peer other) const noexcept {
        return ranks_ == 2 ? 1 - rank_ : other.rank().value();
    }

    template <class Predicate>
    void wait_until(Predicate predicate) {
        waiter_.until(predicate);
    }

    // These are collective.

    /// How long `work` took on rank 0, with all ranks starting together.
    Seconds time(const std::function<void()>& work);

    /// The largest of any rank.
    std::uint64_t peak_resident_bytes();

private:
    const weft::ProviderInfo& provider_;
    Team& team_;
    Waiter& waiter_;
    weft::Worker& worker_;
    std::uint32_t rank_;
    std::uint32_t ranks_;
};

/// Runs that many iterations, and says how long they took. Every rank gets the same answer.
using Timed = std::function<Seconds(std::uint64_t iterations)>;

/// Times `work(iterations)` on `bench`.
Timed timed(Bench& bench, std::function<void(std::uint64_t)> work);

/// How many iterations take about `target`.
std::uint64_t calibrate(const Timed& run, Seconds target);

}  // namespace tool::bench
