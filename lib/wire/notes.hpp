#pragma once

#include "wire/frame.hpp"

#include <array>
#include <cstddef>
#include <cstdint>

// What a client and a server say over TCP. A note is a header and a body.
namespace weft::wire {

enum class NoteKind : std::uint32_t {
    hello,         // from the client: Hello
    challenge,     // from the server: a Nonce
    introduction,  // from the client, then from the server: see connection/handshake.hpp
    refusal,       // from the server: why, in words
    leaving,       // nothing
    tally,         // Tally
    bye,           // nothing
};

/// Its layout never changes, so that any two versions can tell each other apart.
struct NoteHeader {
    std::array<char, 4> magic{'w', 'e', 'f', 't'};
    std::uint32_t version = wire::version;
    NoteKind kind = NoteKind::hello;
    std::uint32_t size = 0;
};

inline constexpr std::size_t longest_note = 1024;

using Nonce = std::array<std::uint64_t, 4>;

struct Hello {
    static constexpr std::uint32_t any_worker = ~std::uint32_t{0};

    Nonce nonce{};
    std::uint32_t worker = any_worker;
    std::uint32_t has_key = 0;
};

/// Frames of messages, counted at a moment when the sender had nothing left to do for the other end.
struct Tally {
    bool operator==(const Tally&) const noexcept = default;

    std::uint64_t sent = 0;
    std::uint64_t handled = 0;
};

}  // namespace weft::wire
