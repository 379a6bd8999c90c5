#pragma once

#include "wire/record.hpp"

#include <cstdint>

// The records of tagged messages.
namespace weft::wire::tag {

inline constexpr unsigned module = 3;

enum Opcode : Kind {
    // On the message lane. The subject of the first three is a group's id.
    eager = first_kind_of(module),  // Header, then the payload
    first_fragment,                 // FragmentedHeader, then the start of the payload
    rts,                            // Header, then a rendezvous::Rts
    fragment,                       // the next bytes of the sender's latest fragmented payload
    withdraw,                       // Number: the source of an RTS to take back, unless a receive has matched it
    // On the control lane.
    credit_request,  // Number: the limit that the sender's next message needs
    credit_grant,    // Number: the new limit
    blocked,         // Number: a `Blocked`. It is sent on each tick for as long as the sender's messages must wait.
    grow,            // Number: 0. Something waits behind the sender's messages, so it should enlarge its own budget.
};

enum class Blocked : std::uint8_t { no, by_receiver, by_own_budget, by_own_limit };

struct Header {
    std::uint64_t tag = 0;
    Immediate immediate;
};

struct FragmentedHeader {
    Header header;
    std::uint64_t size = 0;  // of the whole payload
};

struct Number {
    std::uint64_t value = 0;
};

constexpr const char* label_of(Kind kind) noexcept {
    return kind <= fragment ? "tagged" : "control";
}

}  // namespace weft::wire::tag
