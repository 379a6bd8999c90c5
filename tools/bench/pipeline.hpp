#pragma once

#include "bench/weft_backend.hpp"

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tool::bench {

/// Waits in the way that the user chose, and throws if the operation failed.
inline void await(WeftBackend& backend, const weft::Request& request) {
    const auto ended = [&] { return !request.status().pending(); };
    if (!ended()) backend.wait_until(ended);
    request.status().throw_if_failed();
}

/// Operations that are pending, each in a slot that is used again once it has ended.
class Pipeline {
public:
    Pipeline(WeftBackend& backend, std::size_t depth) : backend_(backend), requests_(depth) {}

    [[nodiscard]] std::size_t depth() const noexcept { return requests_.size(); }

    /// Calls `post(slot, request)` `count` times, and `ended(slot)` for each in the same order. Returns after the last.
    template <class Post, class Ended>
    void run(std::uint64_t count, Post post, Ended ended) {
        std::size_t oldest = 0;
        std::size_t pending = 0;
        for (; pending < depth() && count != 0; ++pending, --count) post(pending, requests_[pending]);
        while (pending != 0) {
            await(backend_, requests_[oldest]);
            ended(oldest);
            if (count != 0) {
                post(oldest, requests_[oldest]);
                --count;
            } else {
                --pending;
            }
            if (++oldest == depth()) oldest = 0;
        }
    }

    template <class Post>
    void run(std::uint64_t count, Post post) {
        run(count, post, [](std::size_t /*slot*/) {});
    }

private:
    WeftBackend& backend_;
    std::vector<weft::Request> requests_;
};

}  // namespace tool::bench
