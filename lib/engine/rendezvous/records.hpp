#pragma once

#include "wire/record.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

// The records of the rendezvous. An RTS is a part of some other module's record. The rest travel on the control lane.
namespace weft::wire::rendezvous {

inline constexpr unsigned module = 2;

enum Opcode : Kind {
    cts = first_kind_of(module),  // Cts
    data,                         // DataHeader, then data
    data_lost,                    // the same with zeros for data: the sender no longer has its buffer
    fin,                          // Fin, then for a failure the reason in words
};

/// Ready to send: names a buffer that the receiver may fetch.
struct Rts {
    static constexpr std::uint64_t no_address = std::numeric_limits<std::uint64_t>::max();

    std::uint64_t source = 0;  // the id of the sender's operation
    std::uint64_t size = 0;
    std::uint64_t address = no_address;   // for RMA
    std::array<std::uint64_t, 4> keys{};  // for each rail
};

/// Clear to send: asks for one chunk of such a buffer, in frames.
struct Cts {
    std::uint64_t source = 0;
    std::uint64_t chunk = 0;  // the id of the receiver's operation
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
};

/// The most chunks that a receiver may have asked one sender for, and not yet received.
inline constexpr std::uint32_t max_chunks = 8;

struct DataHeader {
    std::uint64_t chunk = 0;
    std::uint64_t offset = 0;  // within the chunk
};

/// The receiver needs the buffer no more.
struct Fin {
    std::uint64_t source = 0;
    std::uint64_t code = 0;  // a weft::Code
};

constexpr const char* label_of(Kind kind) noexcept {
    return kind == data || kind == data_lost ? "data" : "control";
}

}  // namespace weft::wire::rendezvous
