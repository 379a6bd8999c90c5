#pragma once

#include "wire/record.hpp"

#include <cstdint>

// The records of collectives. All travel on the control lane, so that no message can hold them up.
namespace weft::wire::coll {

inline constexpr unsigned module = 5;

enum Opcode : Kind {
    step = first_kind_of(module),  // StepHeader, then data
    step_fragment,                 // FragmentHeader, then data
    step_rts,                      // StepHeader, then a rendezvous::Rts
    probe,                         // StepHeader: the sender has waited long for a step, and shows its call
    abort,                         // Abort, then the reason in words
};

/// What the members must agree on about a collective call.
struct Signature {
    bool operator==(const Signature&) const noexcept = default;

    std::uint8_t kind = 0;
    std::uint8_t op = 0;
    std::uint8_t number_kind = 0;
    std::uint8_t number_size = 0;
    std::uint32_t root = 0;
    std::uint64_t size = 0;
};

/// Header of a collective step. Receivers compare the signature with their own call's, to catch mismatched collectives.
struct StepHeader {
    std::uint64_t call = 0;  // counts the group's collectives, and each round of a quiescence
    std::uint32_t group = 0;
    std::uint32_t label = 0;  // tells apart the steps of one call from one member
    Signature signature;
};

/// The fragments of a step may arrive in any order.
struct FragmentHeader {
    StepHeader step;
    std::uint32_t offset = 0;
    std::uint32_t size = 0;  // of the whole step
};

/// One call of a group has failed, or all from some call on.
struct Abort {
    std::uint64_t call = 0;
    std::uint32_t group = 0;
    std::uint32_t and_later = 0;
    std::uint64_t is_mismatch = 0;
};

constexpr const char* label_of(Kind /*kind*/) noexcept {
    return "collective";
}

}  // namespace weft::wire::coll
