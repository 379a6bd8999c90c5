#pragma once

#include "wire/codec.hpp"

#include <weft/detail/cursor.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>

// A record is a header, then `count` items of `size` bytes, each padded to a multiple of 8.
namespace weft::wire {

enum class Kind : std::uint8_t {
    // On the message lane, for the program's handlers. The subject names the handler.
    run = 1,       // items: payloads
    immediate,     // Immediate, then the payload
    offer,         // OfferHead, then Segments
    call,          // CallHead, then the argument
    call_offer,    // as an offer
    bundle,        // BundleHead, then the manifest
    bundle_offer,  // BundleHead, then the manifest's Extent
    // On the message lane, served at arrival. The subject is a group for the first two, and a Use from `detach` on.
    tagged,        // TagHead, then the payload
    tagged_offer,  // TagHead, then an Extent
    withdraw,      // Withdraw
    attach,        // Attach
    detach,        // nothing
    write,         // WriteHead, then data
    changes,       // items: Changes
    exchange,      // Exchange
    fence,         // Fence
    // On the control lane. The subject holds Marks.
    want,          // Limit
    confirm,       // Confirm
    pull,          // Pull
    chunk,         // ChunkHead, then data
    finished,      // Finished
    reply,         // ReplyHead, then data
    tag_want,      // Limit
    tag_grant,     // Limit
    attached,      // Attached
    revoke,        // Revoke
    answer,        // Answer
    parcel,        // ParcelHead, then data
    parcel_offer,  // ParcelHead, then an Extent
    goodbye,       // nothing
    greeting,      // nothing
};

constexpr bool is_served(Kind kind) noexcept {
    return kind >= Kind::tagged && kind <= Kind::fence;
}

struct Mark {
    /// It can give an idle worker something to do, so quiescence counts it as it does a frame of messages.
    static constexpr std::uint32_t counted = 1;
    /// A call must not return while the provider may still hold it.
    static constexpr std::uint32_t awaited = 2;
    /// Of a chunk or an answer: the region's memory was gone. Of a parcel: the group has failed, and its data says why.
    static constexpr std::uint32_t lost = 4;
    /// Of a chunk that is lost: its sender has given up the operation.
    static constexpr std::uint32_t withdrawn = 8;
    /// Of a greeting: it asks for a sign of life, gives one, or says that its receiver is taken for failed.
    static constexpr std::uint32_t hail = 16;
    static constexpr std::uint32_t sign_of_life = 32;
    static constexpr std::uint32_t dismissal = 64;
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

}  // namespace weft::wire
