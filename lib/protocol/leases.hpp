#pragma once

#include "transport/transport.hpp"

#include <weft/message.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

namespace weft::detail {

/// Bounds the copies that are made for leases that cannot pin their buffer.
class LeasePool {
public:
    explicit LeasePool(std::size_t cap) : cap_(cap) {}

    std::optional<Lease> copy(Bytes payload);

private:
    std::size_t cap_;
    // Leases give their bytes back from any thread, and after the worker is gone.
    std::shared_ptr<std::atomic<std::size_t>> used_ = std::make_shared<std::atomic<std::size_t>>(0);
};

/// The memory that a batch lies in, and so the ways in which a handler can keep a payload.
class PayloadOwner {
public:
    LeasePool& pool;
    Transport& transport;
    std::optional<std::uint32_t> buffer = {};     // one of the transport's
    std::shared_ptr<const void> allocation = {};  // made for this message alone
};

}  // namespace weft::detail
