#pragma once

#include "base/list.hpp"
#include "protocol/notifier.hpp"
#include "transport/transport.hpp"

#include <weft/region.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <unordered_set>

namespace weft::detail {

struct RegionState {
    /// The provider may still hold its descriptor for this worker's own operations.
    void deregister_if_dropped() noexcept {
        if (dropped && uses == grants.size()) registration.reset();
    }

    std::span<std::byte> memory;
    Descriptor descriptor;
    std::unique_ptr<Registration> registration;  // null if its data must travel in frames
    std::unordered_set<std::uint64_t> grants;    // to the peers that are attached
    std::size_t uses = 0;                        // by those peers, and by this worker's own operations

    bool closing = false;
    bool dropped = false;              // the program did not wait, so the memory may be gone
    std::atomic<bool> closed = false;  // from then on the worker may be gone
    Notifier notifier;

    RegionState* next = nullptr;
    List<RegionState>* unused = nullptr;  // its worker's, of the closing regions that can end
};

/// Keeps a region from ending its close. It may be empty.
class RegionUse {
public:
    RegionUse() noexcept = default;
    explicit RegionUse(RegionState& region) noexcept : region_(&region) { ++region.uses; }

    [[nodiscard]] RegionUse share() const noexcept { return region_ ? RegionUse(*region_) : RegionUse(); }
    [[nodiscard]] RegionState* get() const noexcept { return region_.get(); }

    /// Null if the user must register the memory itself.
    [[nodiscard]] const Registration* registration() const noexcept {
        return region_ ? region_->registration.get() : nullptr;
    }

    /// Where a peer finds a byte of a region that has a registration.
    [[nodiscard]] RemoteMemory remote(const std::byte* at) const noexcept {
        const RemoteMemory first = region_->registration->remote;
        return {first.address + static_cast<std::uint64_t>(at - region_->memory.data()), first.keys};
    }

private:
    struct Release {
        void operator()(RegionState* region) const noexcept {
            if (--region->uses == 0 && region->closing) region->unused->add_once(*region);
            region->deregister_if_dropped();
        }
    };

    std::unique_ptr<RegionState, Release> region_;
};

}  // namespace weft::detail
