#include "protocol/leases.hpp"

#include <utility>
#include <vector>

namespace weft::detail {
namespace {

class Copy {
public:
    static constexpr std::size_t overhead = 96;  // this object, its control block, and the allocator's headers

    Copy(Bytes payload, std::shared_ptr<std::atomic<std::size_t>> used)
        : bytes_(payload.begin(), payload.end()), used_(std::move(used)) {
        *used_ += bytes_.size() + overhead;
    }
    ~Copy() { *used_ -= bytes_.size() + overhead; }
    Copy(const Copy&) = delete;
    Copy& operator=(const Copy&) = delete;

    [[nodiscard]] Bytes bytes() const noexcept { return bytes_; }

private:
    std::vector<std::byte> bytes_;
    std::shared_ptr<std::atomic<std::size_t>> used_;
};

}  // namespace

std::optional<Lease> LeasePool::copy(Bytes payload) {
    if (*used_ + payload.size() + Copy::overhead > cap_) return std::nullopt;
    auto copy = std::make_shared<const Copy>(payload, used_);
    const Bytes bytes = copy->bytes();
    return Lease(bytes, std::move(copy));
}

std::optional<Lease> lease(const Batch& batch, Bytes payload) {
    const PayloadOwner& owner = *batch.owner;
    if (payload.empty()) return Lease();
    if (batch.placed || owner.allocation) return Lease(payload, owner.allocation);
    if (owner.buffer) {
        if (std::shared_ptr<const void> pin = owner.transport.pin(*owner.buffer)) return Lease(payload, std::move(pin));
    }
    return owner.pool.copy(payload);
}

}  // namespace weft::detail
