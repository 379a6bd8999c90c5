#include "local/layout.hpp"

#include "base/quantity.hpp"

#include <bit>

// An area has the frames, then the door, the callers, the lanes and the keys.
namespace weft::detail::local {
namespace {

constexpr std::size_t round_up(std::size_t size, std::size_t unit) noexcept {
    return (size + unit - 1) / unit * unit;
}

std::size_t caller_words(const Layout& layout) noexcept {
    return round_up(layout.places, 64) / 64;
}

std::size_t door_offset(const Layout& layout) noexcept {
    return round_up(layout.frame_bytes, apart);
}

std::size_t lane_offset(const Layout& layout, Place sender) noexcept {
    return door_offset(layout) + sizeof(Door) + round_up(caller_words(layout) * sizeof(std::uint64_t), apart) +
           sender * (sizeof(Lane) + layout.slots * sizeof(Slot));
}

}  // namespace

bool Layout::is_usable() const noexcept {
    return workers != 0 && places >= workers && std::has_single_bit(slots) && slots >= least_slots &&
           slots <= most_slots && frame_bytes <= 64 * gibibyte;
}

std::size_t Layout::area_size() const noexcept {
    return round_up(lane_offset(*this, places) + most_keys * sizeof(std::uint64_t), segment_header_size);
}

std::size_t Layout::segment_size() const noexcept {
    return segment_header_size + workers * area_size();
}

Area::Area(std::byte* segment, const Layout& layout, std::uint32_t worker) noexcept
    : layout_(&layout),
      start_(segment + segment_header_size + worker * layout.area_size()),
      door_(reinterpret_cast<Door*>(start_ + door_offset(layout))) {}

std::span<std::atomic<std::uint64_t>> Area::callers() const noexcept {
    return {reinterpret_cast<std::atomic<std::uint64_t>*>(door_ + 1), caller_words(*layout_)};
}

std::span<std::atomic<std::uint64_t>, most_keys> Area::keys() const noexcept {
    auto* const first = reinterpret_cast<std::atomic<std::uint64_t>*>(start_ + lane_offset(*layout_, layout_->places));
    return std::span<std::atomic<std::uint64_t>, most_keys>(first, most_keys);
}

Lane& Area::lane_from(Place sender) const noexcept {
    return *reinterpret_cast<Lane*>(start_ + lane_offset(*layout_, sender));
}

}  // namespace weft::detail::local
