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
    rts_request,                  // RtsRequest
    rts_reply,                    // RtsReply
    unmap,                        // Unmap
};

/// Request to send: names a buffer that the receiver may fetch.
struct Rts {
    static constexpr std::uint64_t no_address = std::numeric_limits<std::uint64_t>::max();
    /// The buffer is on a device. If the receiver may map it, the keys are its allocation's id and its offset in that.
    static constexpr std::uint64_t on_device = no_address - 1;
    /// The buffer waits for an event, so the receiver must request another RTS.
    static constexpr std::uint64_t not_ready = no_address - 2;

    [[nodiscard]] constexpr bool has_address() const noexcept { return address < not_ready; }

    std::uint64_t source_op = 0;  // the id of the sender's `Source`
    std::uint64_t size = 0;
    std::uint64_t address = no_address;   // for RMA
    std::array<std::uint64_t, 4> keys{};  // for each rail
};

/// Asks for a source's RTS once it is ready, and for what is needed to map it.
struct RtsRequest {
    std::uint64_t source_op = 0;
    std::uint64_t transfer = 0;  // the id of the receiver's operation
};

/// An allocation on a device of the sender's.
struct Exported {
    std::uint64_t process = 0;  // the same for the workers of one process, and 0 if it cannot be mapped
    std::uint64_t address = 0;
    std::uint64_t size = 0;
    std::array<std::byte, 64> handle{};
};

struct RtsReply {
    std::uint64_t transfer = 0;
    Rts rts;
    Exported allocation;
};

/// The allocation of an earlier `RtsReply` has been freed, or its owner no longer watches for that.
struct Unmap {
    std::uint64_t allocation = 0;  // its id
};

/// Clear to send: asks for one chunk of such a buffer, in frames.
struct Cts {
    std::uint64_t source_op = 0;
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
    std::uint64_t source_op = 0;
    std::uint64_t code = 0;  // a weft::Code
};

constexpr const char* label_of(Kind kind) noexcept {
    return kind == data || kind == data_lost ? "data" : "control";
}

}  // namespace weft::wire::rendezvous
