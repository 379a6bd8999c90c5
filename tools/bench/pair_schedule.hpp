#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tool::bench {

struct Pair {
    static Pair of(std::uint32_t one, std::uint32_t other) noexcept {
        return {std::min(one, other), std::max(one, other)};
    }
    auto operator<=>(const Pair&) const noexcept = default;

    std::uint32_t from = 0;
    std::uint32_t to = 0;
};

/// Every pair of ranks once, in steps. A host takes part in one pair at a time, so no two share an adapter, and the
/// steps grow only with the number of hosts, not with its square.
class PairSchedule {
public:
    /// Of each rank.
    explicit PairSchedule(const std::vector<std::string>& hosts) {
        std::map<std::string, std::size_t> numbers;
        for (std::uint32_t rank = 0; rank < hosts.size(); ++rank) {
            host_of_.push_back(numbers.try_emplace(hosts[rank], numbers.size()).first->second);
            ranks_on_.resize(numbers.size());
            ranks_on_[host_of_.back()].push_back(rank);
        }
    }

    [[nodiscard]] std::size_t rounds() const noexcept { return ranks_on_.size(); }

    [[nodiscard]] std::size_t steps_in(std::size_t round) const noexcept {
        std::size_t most = 0;
        for (std::size_t host = 0; host < rounds(); ++host) most = std::max(most, pairs_of(host, round));
        return most;
    }

    /// Empty if the rank rests.
    [[nodiscard]] std::optional<Pair> pair_of(std::uint32_t rank, std::size_t round, std::size_t step) const noexcept {
        const std::size_t host = host_of_[rank];
        if (step >= pairs_of(host, round)) return std::nullopt;
        const Pair pair = nth_pair(std::min(host, opposite(host, round)), std::max(host, opposite(host, round)), step);
        return pair.from == rank || pair.to == rank ? std::optional(pair) : std::nullopt;
    }

private:
    // Two hosts meet in the round that is the sum of their numbers. So each also meets itself once.
    [[nodiscard]] std::size_t opposite(std::size_t host, std::size_t round) const noexcept {
        return (round + rounds() - host) % rounds();
    }

    [[nodiscard]] std::size_t pairs_of(std::size_t host, std::size_t round) const noexcept {
        const std::size_t here = ranks_on_[host].size();
        return opposite(host, round) == host ? here * (here - 1) / 2 : here * ranks_on_[opposite(host, round)].size();
    }

    [[nodiscard]] Pair nth_pair(std::size_t host, std::size_t other, std::size_t number) const noexcept {
        const std::vector<std::uint32_t>& here = ranks_on_[host];
        const std::vector<std::uint32_t>& there = ranks_on_[other];
        if (host != other) return Pair::of(here[number / there.size()], there[number % there.size()]);
        std::size_t later = 1;
        for (; number >= later; ++later) number -= later;
        return Pair::of(here[number], here[later]);
    }

    std::vector<std::size_t> host_of_;
    std::vector<std::vector<std::uint32_t>> ranks_on_;
};

}  // namespace tool::bench
