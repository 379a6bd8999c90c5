#include "engine/am/leases.hpp"

#include <utility>
#include <vector>

namespace weft::detail {

std::shared_ptr<const void> LeaseBudget::charge(std::shared_ptr<const void> memory, std::size_t bytes) {
    *used_ += bytes;
    const void* const address = memory.get();
    return {address, [kept = std::move(memory), used = used_, bytes](const void* /*address*/) { *used -= bytes; }};
}

std::optional<Lease> lease(const Batch& batch, Bytes payload) {
    const PayloadOwner& owner = *batch.owner;
    if (payload.empty()) return Lease();
    if (batch.placed) return Lease(payload, nullptr);
    if (owner.allocation) {
        if (!owner.leases.allocations.admits(payload.size())) return std::nullopt;
        return Lease(payload, owner.leases.allocations.charge(owner.allocation, payload.size()));
    }
    if (owner.buffer != no_buffer) {
        const std::scoped_lock lock(owner.leases.lock);
        if (std::shared_ptr<const void> pin = owner.leases.transport.pin(owner.buffer)) {
            return Lease(payload, std::move(pin));
        }
    }
    constexpr std::size_t overhead = 160;  // two control blocks, and the allocator's headers
    if (!owner.leases.copies.admits(payload.size() + overhead)) return std::nullopt;
    const auto copy = std::make_shared<const std::vector<std::byte>>(payload.begin(), payload.end());
    return Lease(*copy, owner.leases.copies.charge(copy, payload.size() + overhead));
}

}  // namespace weft::detail
