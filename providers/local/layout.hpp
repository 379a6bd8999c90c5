#pragma once

#include <sys/uio.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

// The layout of a node's shared memory. Each process has one segment, with an area for each of its workers. All of it
// starts as zeros, and a page that nobody touches takes no memory.
//
// No worker ever waits for a lock or a slot that another has taken. So a worker that stops or dies, at any instruction,
// delays only its own traffic.
namespace weft::detail::local {

/// The spacing that avoids false sharing: x86 fetches cache lines in pairs, and some Arm cores have lines this long.
inline constexpr std::size_t cache_line_pair = 128;

/// A worker's index among the workers of its node.
using LocalIndex = std::uint32_t;

/// The first word of a slot. Storing it publishes the slot, and its cache line also holds the start of the data.
struct SlotHeader {
    enum class Kind : std::uint8_t {
        frame,     // the frame is in the slot
        in_place,  // the frame is in the sender's area, at the offset that the slot holds
        request,   // the slot holds a `CopyRequest`
    };

    std::uint8_t sequence = 0;  // one more than the slots written before, modulo 256
    Kind kind = Kind::frame;
    std::uint32_t words = 0;  // the frame's length, below 2^15
    bool has_cq_data = false;
    std::uint32_t cq_data = 0;

    [[nodiscard]] constexpr std::uint64_t pack() const noexcept {
        return std::uint64_t{cq_data} << 32U | (has_cq_data ? 1U << 31U : 0U) | words << 16U |
               static_cast<std::uint32_t>(kind) << 8U | sequence;
    }
    static constexpr SlotHeader unpack(std::uint64_t bits) noexcept {
        return {static_cast<std::uint8_t>(bits), static_cast<Kind>(bits >> 8U & 0xffU),
                static_cast<std::uint32_t>(bits >> 16U & 0x7fffU), (bits >> 31U & 1U) != 0,
                static_cast<std::uint32_t>(bits >> 32U)};
    }
};

struct Slot {
    std::atomic<std::uint64_t> header;
    std::array<std::uint64_t, 31> words;
};

inline constexpr std::uint32_t least_slots = 2;
inline constexpr std::uint32_t most_slots = 128;  // so that a slot's sequence differs from its previous one

/// The unclaimed slices of a copy. Its owner claims them from the front, and an assistant from the back.
struct alignas(8) Claims {
    std::uint32_t generation = 0;
    std::uint8_t front = 0;
    std::uint8_t back = 0;
    std::uint16_t assistant_is_busy = 0;
};

inline constexpr std::size_t claims_in_ring = 12;

/// The single-producer, single-consumer ring from one worker to another. It lies in the receiver's area, and its slots
/// follow this header.
struct Ring {
    /// Whether the receiver reads this ring in every poll. If not, the sender must ring the doorbell.
    alignas(cache_line_pair) std::atomic<bool> watched;
    /// The number of slots that the receiver has finished with. The in-place frames of those slots are free again,
    /// but for the one in slot `kept - 1`: its handler is slow, and nested polls have gone past it.
    alignas(cache_line_pair) std::atomic<std::uint64_t> consumed;
    std::atomic<std::uint64_t> kept;

    /// The receiver's memory that the sender is copying to or from, and its key. See `Keys`.
    alignas(cache_line_pair) iovec window;
    std::atomic<std::uint64_t> window_key;
    std::array<std::atomic<Claims>, claims_in_ring> claims;
};

/// Whether a worker is asleep, and whether a sender that it does not watch has called for its attention.
struct WakeState {
    enum class State : std::uint32_t { awake, asleep, rung };

    alignas(cache_line_pair) std::atomic<State> state;
    alignas(cache_line_pair) std::atomic<bool> closed;  // its worker has shut down
};

/// The size of a worker's table of memory keys. A key's entry is the key modulo this.
inline constexpr std::size_t most_keys = std::size_t{1} << 16U;

static_assert(sizeof(Slot) == 2 * cache_line_pair && sizeof(Ring) == 3 * cache_line_pair);
static_assert(std::atomic<std::uint64_t>::is_always_lock_free && std::atomic<Claims>::is_always_lock_free);

/// The sizes in a segment. The process that owns the segment chooses them.
struct Layout {
    [[nodiscard]] bool is_usable() const noexcept;
    [[nodiscard]] std::size_t all_frame_bytes() const noexcept {
        return frame_bytes + std::size_t{local_workers} * frame_limit;
    }
    [[nodiscard]] std::size_t area_size() const noexcept;
    [[nodiscard]] std::size_t segment_size() const noexcept;

    std::uint32_t workers = 0;        // of this process
    std::uint32_t local_workers = 0;  // of its host, of which its node may be a part
    std::uint32_t slots = 0;          // in each ring; a power of two
    std::uint32_t frame_limit = 0;    // the largest frame that its workers receive
    std::uint64_t frame_bytes = 0;    // for a worker's pool of send frames
};

/// A view of one worker's part of a segment.
class Area {
public:
    Area(std::byte* segment, const Layout& layout, std::uint32_t worker) noexcept;

    [[nodiscard]] const Layout& layout() const noexcept { return *layout_; }
    /// The pool of send frames, and then one more frame for each local peer, which is rarely touched.
    [[nodiscard]] std::span<std::byte> frames() const noexcept { return {start_, layout_->all_frame_bytes()}; }
    [[nodiscard]] std::span<std::byte> frame_pool() const noexcept { return {start_, layout_->frame_bytes}; }
    [[nodiscard]] std::span<std::byte> frame_for(LocalIndex peer) const noexcept {
        return frames().subspan(layout_->frame_bytes + std::size_t{peer} * layout_->frame_limit, layout_->frame_limit);
    }
    [[nodiscard]] WakeState& wake_state() const noexcept { return *wake_state_; }

    /// A bitmap of the local peers that have published to a ring that this worker was not watching.
    [[nodiscard]] std::span<std::atomic<std::uint64_t>> pending_senders() const noexcept;
    [[nodiscard]] std::span<std::atomic<std::uint64_t>, most_keys> keys() const noexcept;
    [[nodiscard]] std::byte* collective_segment(std::uint32_t index) const noexcept;
    [[nodiscard]] Ring& ring_from(LocalIndex sender) const noexcept;
    [[nodiscard]] static Slot* slots_of(Ring& ring) noexcept { return reinterpret_cast<Slot*>(&ring + 1); }

private:
    const Layout* layout_;
    std::byte* start_;
    WakeState* wake_state_;
};

/// The first word of a segment is its owner's nonce.
inline constexpr std::size_t segment_header_size = std::size_t{64} << 10U;

}  // namespace weft::detail::local
