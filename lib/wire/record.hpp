#pragma once

#include "wire/codec.hpp"

#include <weft/detail/cursor.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

// A record is a header, then `count` items of `size` bytes, each padded to a multiple of 8.
namespace weft::wire {

enum class Kind : std::uint8_t {
    // On the message lane. The subject is the handler's id.
    run = 1,    // items: payloads
    immediate,  // Immediate, then the payload
    offer,      // OfferHead, then Segments
    // On the control lane.
    want,      // Want
    confirm,   // Confirm
    pull,      // Pull
    chunk,     // ChunkHead, then data
    finished,  // Finished
    share,     // Share
    goodbye,   // nothing
};

struct RecordHeader {
    static constexpr std::uint32_t max_count = (1U << 11) - 1;

    Kind kind = Kind::run;
    std::uint32_t subject = 0;
    std::uint32_t size = 0;  // below 2^16
    std::uint32_t count = 1;

    [[nodiscard]] constexpr std::uint64_t pack() const noexcept {
        return std::uint64_t{subject} << 32 | std::uint64_t{size} << 16 | std::uint64_t{count} << 5 |
               static_cast<std::uint64_t>(kind);
    }
    static constexpr RecordHeader unpack(std::uint64_t bits) noexcept {
        return {static_cast<Kind>(bits & 0x1fU), static_cast<std::uint32_t>(bits >> 32),
                static_cast<std::uint32_t>(bits >> 16 & 0xffffU), static_cast<std::uint32_t>(bits >> 5 & max_count)};
    }
};

inline constexpr std::size_t record_header_size = sizeof(std::uint64_t);

struct Record {
    RecordHeader header;
    Bytes items;

    [[nodiscard]] Bytes first_item() const noexcept { return items.first(header.size); }
};

/// Takes a record off the front of `body`. Empty, with `body` unchanged, if it has no items or runs past the end.
inline std::optional<Record> take_record(Bytes& body) noexcept {
    Bytes rest = body;
    const std::optional<std::uint64_t> bits = take<std::uint64_t>(rest);
    if (!bits) return std::nullopt;
    const RecordHeader header = RecordHeader::unpack(*bits);
    const std::size_t length = detail::padded(header.size) * header.count;
    if (header.count == 0 || length > rest.size()) return std::nullopt;
    body = rest.subspan(length);
    return Record{header, rest.first(length)};
}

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

/// The largest payload that fits a frame's body, with or without an immediate.
constexpr std::size_t eager_limit(std::size_t body_limit) noexcept {
    return body_limit - record_header_size - sizeof(Immediate);
}

/// A large message. With no segments it cannot be read by RMA, and must be pulled.
struct OfferHead {
    std::uint64_t transfer = 0;
    std::uint64_t size = 0;
    Immediate immediate;
};

struct Segment {
    std::uint64_t address = 0;
    std::uint64_t key = 0;
    std::uint64_t size = 0;
};

inline constexpr std::size_t max_segments = 8;

/// Asks that the credit limit be raised to this, for a frame that is ready to leave.
struct Want {
    std::uint64_t limit = 0;
};

/// Asks for a receipt once this many message frames have arrived.
struct Confirm {
    std::uint64_t frames = 0;
};

/// Asks for a piece of an offered message, as chunks.
struct Pull {
    std::uint64_t transfer = 0;
    std::uint64_t piece = 0;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
};

/// The pieces that a receiver may have asked of one sender and not yet got.
inline constexpr std::uint32_t max_pieces = 8;

struct ChunkHead {
    std::uint64_t piece = 0;
    std::uint64_t offset = 0;  // in the message
};

constexpr std::size_t chunk_limit(std::size_t body_limit) noexcept {
    return body_limit - record_header_size - sizeof(ChunkHead);
}

enum class Outcome : std::uint64_t { arrived, declined, over_allocation_limit, unknown_handler, wrong_size, failed };

/// The receiver is done with an offered buffer.
struct Finished {
    std::uint64_t transfer = 0;
    Outcome outcome = Outcome::arrived;
};

/// One step of a sum over all workers.
struct Share {
    std::uint64_t round = 0;
    std::uint32_t step = 0;
    std::uint32_t purposes = 0;  // a bit for each kind of call that took part: more than one is the program's mistake
    std::array<std::uint64_t, 2> values{};
};

}  // namespace weft::wire
