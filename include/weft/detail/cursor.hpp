#pragma once

#include <weft/message.hpp>
#include <weft/peer.hpp>

#include <atomic>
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
///
/// The helper thread may take a cursor away at any time. It clears `key`, makes every thread of the process run a
/// memory fence, and then reads `next`. An append clears `next` before it reads `key`, so at least one of them sees the
/// other.
struct Cursor {
    Peer peer;
    std::atomic<std::uint64_t> key = 0;      // never 0 while there is room
    std::atomic<std::byte*> next = nullptr;  // null during an append
    std::byte* end = nullptr;                // a whole number of payloads after `next`
};

/// A worker's cursors. They are direct-mapped, and there is one for each peer as far as the worker's memory allows.
struct CursorTable {
    [[nodiscard]] std::size_t slot_of(Peer peer) const noexcept {
        // It is odd, so that the workers of a rank never share a slot with each other.
        constexpr std::size_t worker_stride = 37;
        return (peer.rank().value() + peer.worker() * worker_stride) & mask;
    }

    Cursor* slots = nullptr;
    std::size_t mask = 0;  // one less than their number
};

/// `subject` is a group's id above a handler's. The library puts a record's kind above those, which is 0 here. No key
/// is 0, so no message matches a cursor that has been closed.
constexpr std::uint64_t cursor_key(std::uint64_t subject, std::size_t size) noexcept {
    constexpr int subject_bits = 40;
    constexpr std::size_t too_large = 0xffff;  // for a frame, so that no size wraps around to a small one
    return (std::uint64_t{size < too_large ? size : too_large} + 1) << subject_bits | subject;
}

[[gnu::always_inline]] inline bool append(CursorTable cursors, Peer peer, std::uint64_t subject,
                                          Bytes payload) noexcept {
    Cursor& cursor = cursors.slots[cursors.slot_of(peer)];
    std::byte* const at = cursor.next.load(std::memory_order_relaxed);
    if (cursor.peer != peer || at == cursor.end) [[unlikely]] {
        return false;
    }
    cursor.next.store(nullptr, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (cursor.key.load(std::memory_order_relaxed) != cursor_key(subject, payload.size())) [[unlikely]] {
        cursor.next.store(at, std::memory_order_release);
        return false;
    }
    const std::size_t stride = padded(payload.size());
    // The padding would otherwise carry bytes of an earlier frame, to another peer.
    if (stride != payload.size()) std::memset(at + stride - payload_alignment, 0, payload_alignment);
    std::memcpy(at, payload.data(), payload.size());
    cursor.next.store(at + stride, std::memory_order_release);
    return true;
}

}  // namespace weft::detail
