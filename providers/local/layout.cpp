#include "local/layout.hpp"

#include "base/quantity.hpp"
#include "transport/transport.hpp"

#include <bit>

// An area holds, in order: the frames, the wake state, the bitmap of pending senders, the rings, the keys and the
// collective segments.
namespace weft::detail::local {
namespace {

constexpr std::size_t round_up(std::size_t size, std::size_t unit) noexcept {
    return (size + unit - 1) / unit * unit;
}

std::size_t pending_sender_words(const Layout& layout) noexcept {
    return round_up(layout.local_workers, 64) / 64;
}

std::size_t wake_state_offset(const Layout& layout) noexcept {
    return round_up(layout.all_frame_bytes(), cache_line_pair);
}

std::size_t ring_offset(const Layout& layout, LocalIndex sender) noexcept {
    return wake_state_offset(layout) + sizeof(WakeState) +
           round_up(pending_sender_words(layout) * sizeof(std::uint64_t), cache_line_pair) +
           sender * (sizeof(Ring) + layout.slots * sizeof(Slot));
}

std::size_t collective_segment_offset(const Layout& layout, std::uint32_t index) noexcept {
    return round_up(ring_offset(layout, layout.local_workers) + most_keys * sizeof(std::uint64_t), sizeof(Slot)) +
           index * collective_segment_size;
}

}  // namespace

bool Layout::is_usable() const noexcept {
    return workers != 0 && local_workers >= workers && std::has_single_bit(slots) && slots >= least_slots &&
           slots <= most_slots && frame_bytes <= 64 * gibibyte;
}

std::size_t Layout::area_size() const noexcept {
    return round_up(collective_segment_offset(*this, collective_segments), segment_header_size);
}

std::size_t Layout::segment_size() const noexcept {
    return segment_header_size + workers * area_size();
}

Area::Area(std::byte* segment, const Layout& layout, std::uint32_t worker) noexcept
    : layout_(&layout),
      start_(segment + segment_header_size + worker * layout.area_size()),
      wake_state_(reinterpret_cast<WakeState*>(start_ + wake_state_offset(layout))) {}

std::span<std::atomic<std::uint64_t>> Area::pending_senders() const noexcept {
    return {reinterpret_cast<std::atomic<std::uint64_t>*>(wake_state_ + 1), pending_sender_words(*layout_)};
}

std::span<std::atomic<std::uint64_t>, most_keys> Area::keys() const noexcept {
    auto* const first =
        reinterpret_cast<std::atomic<std::uint64_t>*>(start_ + ring_offset(*layout_, layout_->local_workers));
    return std::span<std::atomic<std::uint64_t>, most_keys>(first, most_keys);
}

std::byte* Area::collective_segment(std::uint32_t index) const noexcept {
    return start_ + collective_segment_offset(*layout_, index);
}

Ring& Area::ring_from(LocalIndex sender) const noexcept {
    return *reinterpret_cast<Ring*>(start_ + ring_offset(*layout_, sender));
}

}  // namespace weft::detail::local
