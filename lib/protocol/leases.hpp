#pragma once

#include "protocol/context.hpp"

#include <weft/message.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace weft::detail {

class Replier;

/// Bounds a kind of memory that leases keep.
class LeaseBudget {
public:
    explicit LeaseBudget(std::size_t cap) : cap_(cap) {}

    [[nodiscard]] bool admits(std::size_t bytes) const noexcept { return *used_ + bytes <= cap_; }

    /// Counts `bytes` until the result, which keeps `memory`, is dropped.
    std::shared_ptr<const void> charge(std::shared_ptr<const void> memory, std::size_t bytes);

private:
    std::size_t cap_;
    // Leases give their bytes back from any thread, and after the worker is gone.
    std::shared_ptr<std::atomic<std::size_t>> used_ = std::make_shared<std::atomic<std::size_t>>(0);
};

/// The memory that a batch lies in, and so the ways in which a handler can keep a payload.
class PayloadOwner {
public:
    LeaseBudget& copies;
    LeaseBudget& allocations;
    const Context& context;
    std::uint32_t buffer = no_buffer;             // one of the transport's
    std::shared_ptr<const void> allocation = {};  // made for this message alone
    const Replier* replier = nullptr;             // if it is a call
};

}  // namespace weft::detail
