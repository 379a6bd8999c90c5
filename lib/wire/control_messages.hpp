#pragma once

#include "wire/frame.hpp"

#include <array>
#include <cstddef>
#include <cstdint>

// The control messages that a client and a server exchange over TCP. Each is a header and a body.
namespace weft::wire {

enum class ControlMessageKind : std::uint32_t {
    hello,          // from the client: Hello
    challenge,      // from the server: a Nonce
    endpoint_info,  // client, then server: see connection/handshake.hpp
    refusal,        // from the server: the reason, as text
    leaving,        // no body; starts the shutdown handshake
    frame_counts,   // FrameCounts
    shutdown,       // no body; the sender has seen the counts agree
};

/// This layout never changes, so that any two releases can recognise a version mismatch.
struct ControlMessageHeader {
    std::array<char, 4> magic{'w', 'e', 'f', 't'};
    std::uint32_t version = wire::version;
    ControlMessageKind kind = ControlMessageKind::hello;
    std::uint32_t size = 0;
};

inline constexpr std::size_t max_control_message = 1024;

using Nonce = std::array<std::uint64_t, 4>;

struct Hello {
    static constexpr std::uint32_t any_worker = ~std::uint32_t{0};

    Nonce nonce{};
    std::uint32_t worker = any_worker;
    std::uint32_t has_key = 0;
};

/// Counts of data frames, taken at a moment when the sender had no work left for the other end.
struct FrameCounts {
    bool operator==(const FrameCounts&) const noexcept = default;

    std::uint64_t sent = 0;
    std::uint64_t handled = 0;
};

}  // namespace weft::wire
