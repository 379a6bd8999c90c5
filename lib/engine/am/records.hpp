#pragma once

#include "engine/rendezvous/records.hpp"
#include "wire/record.hpp"

#include <cstddef>
#include <cstdint>

// The records of active messages and calls.
namespace weft::wire::am {

inline constexpr unsigned module = active_message_module;

enum Opcode : Kind {
    // On the message lane. The subject is a group's id above a handler's.
    messages = first_kind_of(module),  // any number of payloads of one size
    with_immediate,                    // Immediate, then the payload
    call,                              // CallHeader, then the argument
    large,                             // LargeHeader, then its list
    large_call,                        // CallHeader, then the same
    large_indirect,                    // LargeHeader, then the RTS of a list that does not fit a frame
    // On the control lane.
    reply,        // ReplyHeader, then the result, or for a failure the reason in words
    large_reply,  // ReplyHeader, then the RTS of the result
};

struct CallHeader {
    std::uint64_t call = 0;  // the id of the caller's operation
    std::uint64_t result_size = 0;
};

/// A message whose data is fetched by rendezvous. Its list is the padded inline payload, then `count` RTS. Those name
/// either the message's buffers, or else the consecutive parts of a large payload.
struct LargeHeader {
    Immediate immediate;
    std::uint32_t count = 0;
    std::uint16_t inline_size = 0;
    std::uint16_t has_buffers = 0;

    [[nodiscard]] constexpr std::size_t list_size() const noexcept {
        return detail::padded(inline_size) + std::size_t{count} * sizeof(rendezvous::Rts);
    }
};

/// A list of one RTS with no address ends after that RTS's size. The frame is then small enough for rxm to inject.
inline constexpr std::size_t short_list_size = offsetof(rendezvous::Rts, address);

inline constexpr std::size_t max_buffers = std::size_t{1} << 20U;
inline constexpr std::size_t max_parts = 8;

struct ReplyHeader {
    std::uint64_t call = 0;
    std::uint64_t code = 0;  // a weft::Code
};

constexpr const char* label_of(Kind kind) noexcept {
    if (kind == call) return "call";
    if (kind >= reply) return "reply";
    return kind >= large ? "rendezvous" : "messages";
}

}  // namespace weft::wire::am
