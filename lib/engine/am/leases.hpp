#pragma once

#include "base/biased_lock.hpp"
#include "engine/core/timestamps.hpp"
#include "transport/transport.hpp"

#include <weft/message.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace weft::detail {

struct ReplyTo;

/// Bounds one kind of memory that leases keep.
class LeaseBudget {
public:
    explicit LeaseBudget(std::size_t capacity) : capacity_(capacity) {}

    [[nodiscard]] bool admits(std::size_t bytes) const noexcept { return *used_ + bytes <= capacity_; }

    /// Counts `bytes` until the result, which keeps `memory` alive, is dropped.
    std::shared_ptr<const void> charge(std::shared_ptr<const void> memory, std::size_t bytes);

private:
    std::size_t capacity_;
    // Leases give their bytes back from any thread, and after the worker is gone.
    std::shared_ptr<std::atomic<std::size_t>> used_ = std::make_shared<std::atomic<std::size_t>>(0);
};

/// The ways in which a handler can keep a payload.
struct Leases {
    BiasedLock& lock;         // the engine's, which a handler does not hold
    Transport& transport;     // which can pin its receive buffers
    LeaseBudget copies;       // of payloads whose receive buffer cannot be spared
    LeaseBudget allocations;  // of large payloads; counted apart from fetches, which must never wait for a lease
};

/// What the library knows about a `Batch` that the inline code of a handler does not.
class PayloadOwner {
public:
    Leases& leases;
    ArrivalTime arrived = {};
    std::uint32_t buffer = no_buffer;             // the transport's, if the payload lies in one
    std::shared_ptr<const void> allocation = {};  // if the payload has memory of its own
    ReplyTo* reply_to = nullptr;                  // if the message is a call
};

}  // namespace weft::detail
