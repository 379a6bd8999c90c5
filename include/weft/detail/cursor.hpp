#pragma once

#include <weft/message.hpp>
#include <weft/peer.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace weft::detail {

inline constexpr std::size_t payload_alignment = 8;

constexpr std::size_t padded(std::size_t size) noexcept {
    return (size + payload_alignment - 1) & ~(payload_alignment - 1);
}

/// Room in an open frame for more messages like the last one to `peer`. This is all that inline code knows of frames:
/// the library writes the headers, and counts the messages by how far `next` has moved.
struct Cursor {
    Peer peer;
    std::uint64_t key = 0;  // never 0 while there is room
    std::byte* next = nullptr;
    std::byte* end = nullptr;  // a whole number of payloads after `next`
};

/// Direct-mapped, so that its size does not depend on the job's.
using CursorTable = std::array<Cursor, 128>;

constexpr std::size_t cursor_slot(Peer peer) noexcept {
    constexpr std::size_t worker_stride = 37;  // odd, so that the workers of a rank never share a slot with each other
    return (peer.rank().value() + peer.worker() * worker_stride) % std::tuple_size_v<CursorTable>;
}

constexpr std::uint64_t cursor_key(HandlerId id, std::size_t size) noexcept {
    return std::uint64_t{size} << 16 | id;
}

inline bool append(CursorTable& cursors, Peer peer, HandlerId id, Bytes payload) noexcept {
    Cursor& cursor = cursors[cursor_slot(peer)];
    std::byte* const at = cursor.next;
    if (cursor.peer != peer || cursor.key != cursor_key(id, payload.size()) || at == cursor.end) [[unlikely]] {
        return false;
    }
    const std::size_t stride = padded(payload.size());
    cursor.next = at + stride;
    // The padding would otherwise carry bytes of an earlier frame, to another peer.
    if (stride != payload.size()) std::memset(at + stride - payload_alignment, 0, payload_alignment);
    std::memcpy(at, payload.data(), payload.size());
    return true;
}

}  // namespace weft::detail
