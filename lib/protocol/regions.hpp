#pragma once

#include "base/list.hpp"
#include "base/pool.hpp"
#include "base/secrets.hpp"
#include "protocol/context.hpp"
#include "protocol/control.hpp"
#include "protocol/notifier.hpp"
#include "protocol/offers.hpp"
#include "protocol/region_state.hpp"
#include "wire/items.hpp"

#include <weft/region.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>

namespace weft::detail {

/// The owner's side of regions. A stale or wrong key is silent on some providers and corrupts memory on others, so a
/// peer learns the key only by attaching, and a region stays registered until every such peer has detached.
class Regions {
public:
    Regions(Context& context, Control& control, Callbacks& callbacks, Offers& offers) noexcept
        : context_(context), control_(control), callbacks_(callbacks), offers_(offers) {}

    std::shared_ptr<RegionState> open(std::span<std::byte> memory, Rights rights);
    Status close(RegionState& region, const Completion& completion);

    /// For a closing region whose memory is about to go.
    void drop(RegionState& region);

    /// Done if an operation of this worker's may name `region`, which may be null, for `memory`.
    Status check(const Region* region, Bytes memory) const {
        return region == nullptr ? Status() : check_named(*region, memory);
    }
    static RegionUse use(const Region* region) noexcept {
        return region != nullptr ? RegionUse(*region->state_) : RegionUse();
    }

    static Home home_of(const Descriptor& descriptor) noexcept { return {descriptor.job_, descriptor.owner_}; }
    static std::uint64_t secret_of(const Descriptor& descriptor) noexcept { return descriptor.secret_; }
    static bool is_aligned(const Descriptor& descriptor, std::uint64_t offset, std::size_t size) noexcept {
        return ((descriptor.misalignment_ + offset) & (size - 1)) == 0;
    }

    /// Serves a record from `attach` to `fence`. False if it is malformed.
    bool serve(PeerState& peer, const wire::Record& record);

    /// Ends the closes that nothing holds up any more.
    std::size_t end_closes();
    [[nodiscard]] bool has_closes_to_end() const noexcept { return !unused_.empty(); }

    void explain(Reasons& reasons);
    void abandon(const PeerState& peer);

    /// After the transport has shut down, and every operation has ended.
    void close_all();

private:
    struct Grant {
        std::uint64_t id = 0;
        PeerState* peer = nullptr;
        std::uint64_t attachment = 0;
        RegionState* region = nullptr;
        Offered* offered = nullptr;  // it holds the use of the region
    };

    Status check_named(const Region& region, Bytes memory) const;
    void attach(PeerState& peer, const wire::Attach& request);
    void detach(Grant& grant);
    bool change(const Grant& grant, wire::Use use, const wire::Record& record);
    void answer(const Grant& grant, std::uint64_t errand, std::uint64_t previous);
    void end(RegionState& region);

    Context& context_;
    Control& control_;
    Callbacks& callbacks_;
    Offers& offers_;
    Secrets secrets_;
    std::unordered_map<std::uint64_t, std::shared_ptr<RegionState>> regions_;  // by their secrets
    Pool<Grant> grants_;
    List<RegionState> unused_;
};

constexpr bool allows(Rights rights, Rights wanted) noexcept {
    return (static_cast<unsigned>(rights) & static_cast<unsigned>(wanted)) == static_cast<unsigned>(wanted);
}

constexpr bool fits(std::uint64_t offset, std::uint64_t size, std::uint64_t whole) noexcept {
    return offset <= whole && size <= whole - offset;
}

}  // namespace weft::detail
