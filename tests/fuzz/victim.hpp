#pragma once

#include "fuzz/target.hpp"
#include "support/cluster.hpp"

#include <random>

namespace fuzz {

/// Two engines, of which the second has a region between two guards. The same bytes always meet the same secrets.
struct Victim {
    static constexpr std::size_t guard = 64;

    explicit Victim(bool rma = true) : network(0, weft::detail::sim::Quirks{.rma = rma}) {
        weft::detail::Secrets::seeded = &secrets;
        region = cluster[1].modules().rma.regions.open(std::span(memory).subspan(guard, memory.size() - 2 * guard),
                                                       weft::Rights::read_write);
    }
    ~Victim() { weft::detail::Secrets::seeded = nullptr; }
    Victim(const Victim&) = delete;
    Victim& operator=(const Victim&) = delete;

    void run(int turns) {
        cluster.run_until([] { return false; }, turns);
    }

    void check_guards() const {
        const auto is_zero = [](weft::Bytes bytes) {
            return std::ranges::all_of(bytes, [](std::byte each) { return each == std::byte{}; });
        };
        require(is_zero(weft::Bytes(memory).first(guard)) && is_zero(weft::Bytes(memory).last(guard)),
                "nothing written beside a region");
    }

    std::mt19937_64 secrets{0};  // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed)
    std::vector<std::byte> memory = std::vector<std::byte>(4096);
    std::vector<std::vector<std::byte>> buffers{6, std::vector<std::byte>(3000)};
    std::uint64_t word = 0;
    weft::Counter ended;
    weft::detail::sim::Network network;
    test::Cluster cluster{network, 2, {.memory = 48 * 1024, .allocation_limit = 64 * 1024, .tag_budget = 64 * 1024}};
    std::shared_ptr<weft::detail::RegionState> region;
};

}  // namespace fuzz
