#pragma once

#include <sys/uio.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

// What the workers of a host share. A process has one segment, with an area for each of its workers. All of it begins
// as zeros, and a page that nobody touches takes no memory.
//
// No worker ever waits for a lock or a place that another has taken, so one that stops or dies at any instruction holds
// up only what it has to do with itself.
namespace weft::detail::local {

/// Two cache lines, since they are fetched in pairs on x86, and some Arm cores have lines this long.
inline constexpr std::size_t apart = 128;

/// A worker's place among those of its neighbourhood.
using Place = std::uint32_t;

/// The first word of a slot. Storing it publishes the slot, and its cache line has the first of the data.
struct SlotHeader {
    enum class Kind : std::uint8_t {
        frame,  // in the slot
        loan,   // in the sender's area, at the offset that is in the slot
        plea,   // for help with a copy
    };

    std::uint8_t turn = 0;  // one more than the slots written before, modulo 256
    Kind kind = Kind::frame;
    std::uint32_t words = 0;  // of the frame: below 2^15
    bool has_cq_data = false;
    std::uint32_t cq_data = 0;

    [[nodiscard]] constexpr std::uint64_t pack() const noexcept {
        return std::uint64_t{cq_data} << 32U | (has_cq_data ? 1U << 31U : 0U) | words << 16U |
               static_cast<std::uint32_t>(kind) << 8U | turn;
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
inline constexpr std::uint32_t most_slots = 128;  // so that a turn differs from the slot's last

/// The chunks of a copy that nobody has taken. Its owner takes them from the front, and a helper from the back.
struct alignas(8) Claims {
    std::uint32_t generation = 0;
    std::uint8_t front = 0;
    std::uint8_t back = 0;
    std::uint16_t helper_is_busy = 0;
};

inline constexpr std::size_t claims_in_lane = 12;

/// All that goes from one worker to another. It lies in the receiver's area, and its slots follow it.
struct Lane {
    /// Whether the receiver looks at this lane in every poll. If not, the sender must ring.
    alignas(apart) std::atomic<bool> watched;
    /// The slots that the receiver is done with, and so the loans that it has returned.
    alignas(apart) std::atomic<std::uint64_t> consumed;

    /// The receiver's memory that the sender is copying to or from, and its key. See `Keys`.
    alignas(apart) iovec window;
    std::atomic<std::uint64_t> window_key;
    std::array<std::atomic<Claims>, claims_in_lane> claims;
};

struct Door {
    enum class State : std::uint32_t { awake, asleep, rung };

    alignas(apart) std::atomic<State> state;
    alignas(apart) std::atomic<bool> closed;  // its worker has shut down
};

inline constexpr std::size_t most_keys = std::size_t{1} << 16U;

static_assert(sizeof(Slot) == 2 * apart && sizeof(Lane) == 3 * apart);
static_assert(std::atomic<std::uint64_t>::is_always_lock_free && std::atomic<Claims>::is_always_lock_free);

/// The sizes in a segment, which its owner chooses.
struct Layout {
    [[nodiscard]] bool is_usable() const noexcept;
    [[nodiscard]] std::size_t area_size() const noexcept;
    [[nodiscard]] std::size_t segment_size() const noexcept;

    std::uint32_t workers = 0;  // of this process
    std::uint32_t places = 0;
    std::uint32_t slots = 0;        // in each lane: a power of two
    std::uint32_t frame_limit = 0;  // of what its workers receive
    std::uint64_t frame_bytes = 0;  // for the frames that a worker sends
};

/// A view of one worker's part of a segment.
class Area {
public:
    Area(std::byte* segment, const Layout& layout, std::uint32_t worker) noexcept;

    [[nodiscard]] const Layout& layout() const noexcept { return *layout_; }
    [[nodiscard]] std::span<std::byte> frames() const noexcept { return {start_, layout_->frame_bytes}; }
    [[nodiscard]] Door& door() const noexcept { return *door_; }

    /// A bit for each place that has rung.
    [[nodiscard]] std::span<std::atomic<std::uint64_t>> callers() const noexcept;
    [[nodiscard]] std::span<std::atomic<std::uint64_t>, most_keys> keys() const noexcept;
    [[nodiscard]] Lane& lane_from(Place sender) const noexcept;
    [[nodiscard]] static Slot* slots_of(Lane& lane) noexcept { return reinterpret_cast<Slot*>(&lane + 1); }

private:
    const Layout* layout_;
    std::byte* start_;
    Door* door_;
};

/// The first word of a segment is its owner's nonce.
inline constexpr std::size_t segment_header_size = std::size_t{64} << 10U;

}  // namespace weft::detail::local
