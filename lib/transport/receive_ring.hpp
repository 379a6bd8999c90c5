#pragma once

#include "base/list.hpp"
#include "base/pages.hpp"
#include "transport/transport.hpp"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace weft::detail {

/// The receive buffers of a transport. A buffer may be posted again once the provider has released it, all its frames
/// have completed, and no lease pins it. Providers differ on whether the release comes first, last or alone, so only a
/// count of bytes tells that all frames have completed.
///
/// Without multi-receive, the same memory is cut into buffers of one frame, each released by its frame.
class ReceiveRing {
public:
    struct Buffer {
        TransportRequest::Context context;  // first, so that a provider's context pointer is the buffer's address
        std::span<std::byte> memory;
        std::uint32_t index = 0;
        void* descriptor = nullptr;  // of a replacement, which is registered by itself

        std::size_t completed = 0;
        std::size_t extent = 0;  // the end of the furthest frame that has completed
        unsigned readers = 0;    // calls of `on_frame` that have not returned
        bool released = false;
        bool damaged = false;
        bool pinned = false;
        std::weak_ptr<const void> pin;
        Buffer* next = nullptr;
    };

    struct Traits {
        bool multi_receive = true;
        bool release_comes_last = false;  // the provider is known never to complete a frame after the release
        std::size_t max_posted = 0;
        /// For the replacements of buffers that cannot be used again. Without it they are not registered.
        std::function<std::unique_ptr<Registration>(Bytes)> register_memory = {};
    };

    ReceiveRing(const TransportOptions& options, Traits traits);

    /// All the buffers, to be registered as one.
    [[nodiscard]] std::span<std::byte> memory() const noexcept;

    [[nodiscard]] Buffer& operator[](std::uint32_t index) noexcept { return buffers_[index]; }

    /// Null if `context` is not a buffer's.
    [[nodiscard]] Buffer* find(void* context) noexcept;

    /// Hands a completed frame to the listener. `at` may be null without multi-receive.
    void deliver(Buffer& buffer, const void* at, std::size_t size, std::optional<std::uint32_t> cq_data,
                 TransportEvents& listener, std::optional<Time> time = {});

    /// Call when a receive into the buffer has failed, after which its count of bytes can never add up.
    void damage(Buffer& buffer);

    void release(Buffer& buffer);

    std::shared_ptr<const void> pin(std::uint32_t index);

    /// Calls `post(buffer)` for each one that is ready, until it returns false.
    template <class Post>
    void refill(Post post) {
        if (pinned_ != 0) collect_unpinned();
        while (!ready_.empty() && post(*ready_.front())) ready_.pop_front();
    }

    [[nodiscard]] std::uint64_t cycled() const noexcept { return cycled_; }

private:
    struct Storage;

    struct Replacement {
        explicit Replacement(std::size_t size) : pages(size) {}

        Pages pages;
        std::unique_ptr<Registration> registration;
        Buffer buffer;
    };

    void recycle_if_spent(Buffer& buffer);
    void reuse(Buffer& buffer) noexcept;
    void replace();
    void collect_unpinned();

    Traits traits_;
    std::size_t frame_limit_;
    std::shared_ptr<Storage> storage_;  // shared with leases, which may outlive the ring
    std::vector<Buffer> buffers_;
    List<Buffer> ready_;
    std::size_t pinned_ = 0;
    std::deque<Replacement> replacements_;
    std::deque<Buffer*> retired_;  // and released, the oldest first
    std::uint64_t cycled_ = 0;
};

}  // namespace weft::detail
