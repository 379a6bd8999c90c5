#pragma once

#include "base/scramble.hpp"
#include "engine/core/limits.hpp"
#include "transport/transport.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

namespace weft::detail {

/// What a worker publishes at start-up, besides its fabric address.
struct EndpointInfo {
    std::uint64_t secret = 0;
    ReceiveLimits limits;
    std::uint64_t job = 0;  // random, and not secret; a job's id is that of its first worker
};

/// The token that authenticates frames in one direction. Both secrets are new with each runtime, so a frame from an
/// earlier run or another job never has the right one.
constexpr std::uint64_t token_between(const EndpointInfo& from, const EndpointInfo& to) noexcept {
    return from.secret + std::rotl(to.secret, 32);
}

/// The `EndpointInfo` of every worker of a job, in memory that does not grow with their number. The secrets are derived
/// from the first worker's, and consecutive workers with the same limits share an entry.
class JobEndpoints {
public:
    explicit JobEndpoints(std::span<const EndpointInfo> all)
        : size_(static_cast<std::uint32_t>(all.size())), key_(all.front().secret), job_(all.front().job) {
        for (PeerIndex index = 0; index < size_; ++index) {
            if (runs_.empty() || runs_.back().limits != all[index].limits) runs_.push_back({index, all[index].limits});
        }
    }

    [[nodiscard]] std::uint32_t size() const noexcept { return size_; }
    [[nodiscard]] std::uint64_t job() const noexcept { return job_; }

    [[nodiscard]] EndpointInfo operator[](PeerIndex index) const noexcept {
        const Run& run = *(std::ranges::upper_bound(runs_, index, {}, &Run::first) - 1);
        return {scramble(key_ + scramble(index)), run.limits, job_};
    }

private:
    struct Run {
        PeerIndex first = 0;
        ReceiveLimits limits;
    };

    std::uint32_t size_;
    std::uint64_t key_;
    std::uint64_t job_;
    std::vector<Run> runs_;
};

}  // namespace weft::detail
