#pragma once

#include "verbs/device.hpp"
#include "verbs/nic_clock.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace weft::detail::verbs {

/// A worker's only completion queue, with its completion channel and, if they are wanted, the adapter's timestamps.
class CompletionQueue {
public:
    static constexpr std::size_t batch_size = 32;

    /// Throws if the queue cannot be created, or if the adapter's timestamps are required and it has none.
    CompletionQueue(const Device& device, std::size_t capacity, const TransportOptions& options);

    [[nodiscard]] ibv_cq* get() const noexcept { return queue_.get(); }
    [[nodiscard]] int descriptor() const noexcept { return channel_ ? channel_->fd : -1; }
    [[nodiscard]] std::optional<TimeSource> time_source() const noexcept { return time_source_; }

    /// Null unless the stamps are the adapter's.
    [[nodiscard]] NicClock* clock() noexcept { return clock_ ? &*clock_ : nullptr; }

    struct Entry {
        ibv_wc completion;
        std::optional<Time> time;
    };

    /// Fills the batch, and returns its size. One that is shorter than `batch_size` has emptied the queue.
    std::size_t fill();
    /// The batch's next entry. A nested poll goes on where the outer one is.
    std::optional<Entry> take() noexcept;

    /// Requests an event for the next completion. Returns false if one is already waiting, so the caller must not
    /// sleep.
    bool arm();

    /// Failed once the queue cannot be read or armed.
    [[nodiscard]] const Status& health() const noexcept { return health_; }

private:
    std::string open_with_stamps(std::size_t capacity);
    void fetch();
    void fetch_with_stamps();

    const Device& device_;
    Handle<ibv_comp_channel> channel_;
    Handle<ibv_cq> queue_;
    ibv_cq_ex* extended_ = nullptr;
    std::optional<NicClock> clock_;
    std::optional<TimeSource> time_source_;
    std::optional<Time> polled_;  // when the batch was taken, if the stamps are the host's
    Status health_;
    std::size_t fetched_ = 0;
    std::size_t taken_ = 0;
    std::array<ibv_wc, batch_size> batch_{};
    std::array<std::uint64_t, batch_size> ticks_{};
};

}  // namespace weft::detail::verbs
