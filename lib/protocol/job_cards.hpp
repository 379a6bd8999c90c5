#pragma once

#include "base/scramble.hpp"
#include "protocol/limits.hpp"
#include "transport/transport.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

namespace weft::detail {

/// What a worker publishes at start-up, through the launcher.
struct Card {
    std::uint64_t secret = 0;
    Terms terms;
    std::uint64_t job = 0;  // random and no secret; a job goes by its first worker's
};

/// Both secrets are new with each runtime, so a frame of an earlier life or another job never has the right token.
constexpr std::uint64_t token_between(const Card& from, const Card& to) noexcept {
    return from.secret + std::rotl(to.secret, 32);
}

/// The cards of a job's workers, in memory that does not grow with their number: the secrets are all derived from the
/// first worker's, and workers in a row with the same terms share an entry.
class JobCards {
public:
    explicit JobCards(std::span<const Card> cards)
        : size_(static_cast<std::uint32_t>(cards.size())), key_(cards.front().secret), job_(cards.front().job) {
        for (PeerIndex index = 0; index < size_; ++index) {
            if (runs_.empty() || runs_.back().terms != cards[index].terms) runs_.push_back({index, cards[index].terms});
        }
    }

    [[nodiscard]] std::uint32_t size() const noexcept { return size_; }
    [[nodiscard]] std::uint64_t job() const noexcept { return job_; }

    [[nodiscard]] Card operator[](PeerIndex index) const noexcept {
        return {scramble(key_ + scramble(index)), (std::ranges::upper_bound(runs_, index, {}, &Run::first) - 1)->terms,
                job_};
    }

    [[nodiscard]] std::uint32_t least_frame_limit() const noexcept {
        return std::ranges::min(runs_, {}, [](const Run& run) { return run.terms.frame_limit; }).terms.frame_limit;
    }

private:
    struct Run {
        PeerIndex first = 0;
        Terms terms;
    };

    std::uint32_t size_;
    std::uint64_t key_;
    std::uint64_t job_;
    std::vector<Run> runs_;
};

}  // namespace weft::detail
