#pragma once

#include "bench/timing.hpp"
#include "common/team.hpp"

#include <weft/runtime.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace tool::bench {

/// The back end for weft. Its ranks are the members of a team: a job's ranks, a client and a server, or two threads.
class WeftBackend : public Backend {
public:
    WeftBackend(const weft::Runtime& runtime, Team& team) noexcept
        : Backend(team.role(), team.size()),
          provider_(runtime.provider()),
          team_(team),
          waiter_(team.waiter()),
          worker_(waiter_.worker()) {}

    [[nodiscard]] const weft::ProviderInfo& provider() const noexcept { return provider_; }
    [[nodiscard]] Team& team() noexcept { return team_; }
    [[nodiscard]] weft::Worker& worker() noexcept { return worker_; }
    [[nodiscard]] bool own_epoll() const noexcept { return waiter_.own_epoll(); }

    /// This is a virtual call, so keep it out of timed loops.
    [[nodiscard]] weft::Peer peer(std::uint32_t rank) const { return team_.peer(rank); }

    /// The provider that carries the traffic between the first rank and the last.
    [[nodiscard]] std::string farthest_provider() const {
        return worker_.provider_to(peer(rank() == 0 ? ranks() - 1 : 0));
    }

    /// The rank of another member. A connection or a thread has no rank of its own, but occurs only in a team of two.
    [[nodiscard]] std::uint32_t rank_of(weft::Peer other) const noexcept {
        return ranks() == 2 ? 1 - rank() : other.rank().value();
    }

    template <class Predicate>
    void wait_until(Predicate predicate) {
        waiter_.until(predicate);
    }

private:
    void barrier() override { team_.barrier(); }
    void allgather(weft::Bytes mine, std::span<std::byte> all) override { team_.allgather(mine, all); }

    const weft::ProviderInfo& provider_;
    Team& team_;
    Waiter& waiter_;
    weft::Worker& worker_;
};

template <class Pattern>
constexpr auto on_weft = workload_of<WeftBackend, Pattern>;

// The tests that only weft runs.
std::vector<Test> tagged_tests();
std::vector<Test> one_sided_tests();
std::vector<Test> atomic_tests();
std::vector<Test> collective_tests();

std::vector<Test> weft_hpc_tests();

/// Every test of weft-bench.
std::vector<Test> weft_tests();

}  // namespace tool::bench
