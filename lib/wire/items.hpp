#pragma once

#include "wire/record.hpp"

#include <weft/region.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

// What the records hold. `Kind` says which has which.
namespace weft::wire {

// Active messages and calls ------------------------------------------------------------------------------------------

struct Immediate {
    std::uint32_t value = 0;
    std::uint32_t present = 0;

    static Immediate from(std::optional<std::uint32_t> immediate) noexcept {
        return {immediate.value_or(0), immediate ? 1U : 0U};
    }
    [[nodiscard]] std::optional<std::uint32_t> get() const noexcept {
        return present != 0 ? std::optional(value) : std::nullopt;
    }
};

struct CallHead {
    std::uint32_t call = 0;
    std::uint32_t result_size = 0;
};

/// A large message or argument. With no segments it cannot be read by RMA, and must be pulled.
struct OfferHead {
    std::uint64_t transfer = 0;
    std::uint64_t size = 0;
    Immediate immediate;
    CallHead call;
};

using Keys = std::array<std::uint64_t, 4>;  // for each rail

struct Segment {
    std::uint64_t address = 0;
    Keys keys{};
    std::uint64_t size = 0;
};

inline constexpr std::size_t max_segments = 8;

/// Offered memory in one piece.
struct Extent {
    static constexpr std::uint64_t pulled_only = std::numeric_limits<std::uint64_t>::max();

    std::uint64_t transfer = 0;
    std::uint64_t size = 0;
    std::uint64_t address = pulled_only;
    Keys keys{};
};

/// A message with buffers. Its manifest is the padded payload, then an `Extent` for each buffer.
struct BundleHead {
    std::uint32_t payload_size = 0;
    std::uint32_t buffers = 0;
    Immediate immediate;
};

inline constexpr std::size_t max_buffers = std::size_t{1} << 20U;

constexpr std::size_t manifest_size(const BundleHead& head) noexcept {
    return detail::padded(head.payload_size) + std::size_t{head.buffers} * sizeof(Extent);
}

/// A piece of a result, or else the text of an error.
struct ReplyHead {
    std::uint32_t call = 0;
    std::uint32_t code = 0;  // a weft::Code
    std::uint64_t offset = 0;
};

// Transfers ----------------------------------------------------------------------------------------------------------

/// Asks for a piece of offered memory, as chunks.
struct Pull {
    std::uint64_t transfer = 0;
    std::uint64_t piece = 0;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
};

/// The pieces that a receiver may have pulled from one sender and not yet got.
inline constexpr std::uint32_t max_pieces = 8;

struct ChunkHead {
    std::uint64_t piece = 0;
    std::uint64_t offset = 0;  // in what was offered
};

constexpr std::size_t chunk_limit(std::size_t body_limit) noexcept {
    return body_limit - record_header_size - sizeof(ChunkHead);
}

enum class Outcome : std::uint64_t {
    arrived,
    declined,
    over_allocation_limit,
    unknown_handler,
    wrong_size,
    failed,
    no_memory
};

/// The receiver is done with an offered buffer.
struct Finished {
    std::uint64_t transfer = 0;
    Outcome outcome = Outcome::arrived;
};

// Credit -------------------------------------------------------------------------------------------------------------

/// A total that only rises: of blocks for `want`, and of the tagged budget's bytes for `tag_want` and `tag_grant`.
struct Limit {
    std::uint64_t total = 0;
};

/// Asks for a receipt once this many message frames have arrived.
struct Confirm {
    std::uint64_t frames = 0;
};

// Tagged messages ----------------------------------------------------------------------------------------------------

struct TagHead {
    std::uint64_t tag = 0;
    Immediate immediate;
};

/// Takes back a tagged offer, unless a receive has matched it.
struct Withdraw {
    std::uint64_t transfer = 0;
};

/// The largest payload that fits a frame's body, after any of the heads that one can have.
constexpr std::size_t eager_limit(std::size_t body_limit) noexcept {
    return body_limit - record_header_size - sizeof(TagHead);
}

/// What a tagged message takes from its receiver's budget, besides a payload that comes with it.
inline constexpr std::size_t tag_overhead = 320;

// One-sided operations -----------------------------------------------------------------------------------------------

struct Attach {
    std::uint64_t attachment = 0;  // the initiator's name for it
    Descriptor descriptor;
};

struct Attached {
    static constexpr std::uint64_t refused = std::numeric_limits<std::uint64_t>::max();

    std::uint64_t attachment = 0;
    std::uint64_t grant = refused;  // the owner's name for it
    Extent memory;
};

struct Revoke {
    std::uint64_t attachment = 0;
};

/// The subject of a record that uses a region.
struct Use {
    static constexpr std::uint32_t max_grants = 1U << 24U;

    std::uint32_t grant = 0;
    std::uint8_t op = 0;    // for atomics: a weft::AtomicOp
    std::uint8_t word = 0;  // and a weft::detail::Word

    [[nodiscard]] constexpr std::uint32_t pack() const noexcept { return grant << 8U | std::uint32_t{op} << 4U | word; }
    static constexpr Use unpack(std::uint32_t bits) noexcept {
        return {bits >> 8U, static_cast<std::uint8_t>(bits >> 4U & 0xfU), static_cast<std::uint8_t>(bits & 0xfU)};
    }
};

struct WriteHead {
    std::uint64_t offset = 0;
};

struct Change {
    std::uint64_t offset = 0;
    std::uint64_t operand = 0;
};

struct Exchange {
    Change change;
    std::uint64_t expected = 0;
    std::uint64_t errand = 0;  // 0 if no answer is wanted
};

/// Follows writes, so they are visible when it arrives.
struct Fence {
    std::uint64_t errand = 0;  // 0 if no answer is wanted
};

struct Answer {
    std::uint64_t errand = 0;
    std::uint64_t previous = 0;
};

// Collectives --------------------------------------------------------------------------------------------------------

struct ParcelHead {
    std::uint64_t round = 0;
    std::uint32_t group = 0;
    /// Tells apart the parcels of one round from one member. In one that is lost, the worker that has failed, plus 1.
    std::uint32_t label = 0;
};

}  // namespace weft::wire
