#pragma once

#include <weft/detail/export.hpp>
#include <weft/peer.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>

namespace weft {

using Bytes = std::span<const std::byte>;

/// The pieces of a gather send. They arrive as one payload.
using Parts = std::span<const Bytes>;

using HandlerId = std::uint16_t;

/// A kind of active message: a handler id and a payload type, the same in every process. The payload is a trivially
/// copyable type, a `std::span<const T>` of any number of them (`Bytes` is one), or `void`.
template <class Payload = Bytes>
struct Message {
    HandlerId id;
};

/// Keeps a payload readable after its handler has returned, until the last copy of the lease is gone. A lease may be
/// dropped on any thread, and may outlive the runtime.
class Lease {
public:
    Lease() noexcept = default;
    Lease(Bytes bytes, std::shared_ptr<const void> owner) noexcept : bytes_(bytes), owner_(std::move(owner)) {}

    /// The payload, 8-byte aligned. It may lie at another address than the one the handler saw.
    [[nodiscard]] Bytes bytes() const noexcept { return bytes_; }

private:
    Bytes bytes_;
    std::shared_ptr<const void> owner_;
};

namespace detail {

class PayloadOwner;

/// Consecutive messages from one peer to one handler, all of one size, each starting on an 8-byte boundary.
struct Batch {
    Peer source;
    std::optional<std::uint32_t> immediate = {};
    bool placed = false;
    const std::byte* payloads = nullptr;
    std::size_t size = 0;
    std::size_t count = 0;
    std::size_t started = 0;  // how many the handler was called for; the library resumes here after an exception
    PayloadOwner* owner = nullptr;
};

WEFT_API std::optional<Lease> lease(const Batch& batch, Bytes payload);

}  // namespace detail

/// A handler's first argument, valid until it returns. A handler that needs only the sender can take a `Peer`.
class Delivery {
public:
    Delivery(const detail::Batch& batch, const std::byte* payload) noexcept : batch_(&batch), payload_(payload) {}

    [[nodiscard]] Peer source() const noexcept { return batch_->source; }
    operator Peer() const noexcept { return source(); }  // NOLINT(google-explicit-constructor)

    /// The sender's `SendOptions::immediate`.
    [[nodiscard]] std::optional<std::uint32_t> immediate() const noexcept { return batch_->immediate; }

    /// Whether the payload lies in memory that the placement callback named.
    [[nodiscard]] bool placed() const noexcept { return batch_->placed; }

    /// Keeps the payload. Empty when leases already hold all the memory that they may: copy the payload instead.
    [[nodiscard]] std::optional<Lease> lease() const { return detail::lease(*batch_, {payload_, batch_->size}); }

private:
    const detail::Batch* batch_;
    const std::byte* payload_;
};

/// A message over the eager limit, whose data is still with its sender.
struct Offer {
    Peer source;
    std::size_t size = 0;
    std::optional<std::uint32_t> immediate;
};

/// Where a large message goes: at least `Offer::size` bytes, aligned for the payload's type. The memory is weft's
/// until the message's handler runs, or its failure is reported.
struct Placement {
    std::span<std::byte> memory;
};

struct HandlerOptions {
    /// Names the memory for each message over the eager limit, or rejects it with `std::nullopt`, which fails the send.
    /// It is called in the order sent and after the handlers of all earlier small messages, but may run before the
    /// handlers of earlier large ones, since several arrive at once. Without it weft allocates the memory.
    std::function<std::optional<Placement>(const Offer&)> place = {};
};

}  // namespace weft
