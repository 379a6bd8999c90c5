#pragma once

#include "protocol/reduction.hpp"

#include <weft/message.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

// The algorithms of the collectives, as lists of steps for one member. They know nothing of how a parcel travels.
//
// Every collective begins with a vote, by recursive doubling, in which the members compare their calls. So a mistake is
// an error on all of them, and nobody is ever more than one collective ahead, which bounds what waits at a slow member.
// Small data travels with the vote, and nothing follows it.
namespace weft::detail {

enum class Purpose : std::uint8_t { barrier, broadcast, reduce, allreduce, allgather, alltoall, quiesce, close };

/// One member's part in a collective.
struct Assignment {
    Purpose purpose = Purpose::barrier;
    std::uint32_t root = 0;
    Reduction reduction = {};
    Bytes input = {};
    std::span<std::byte> output = {};
    std::vector<Bytes> to = {};  // for alltoall
    std::vector<std::span<std::byte>> from = {};
    std::shared_ptr<void> keep = {};  // memory that the spans may lie in
    bool more_follow = false;         // of a close: weft has collectives of its own to run after it
};

/// What the members must agree on.
struct Signature {
    static Signature of(const Assignment& assignment) noexcept;
    [[nodiscard]] std::string describe() const;
    auto operator<=>(const Signature&) const noexcept = default;

    std::uint8_t purpose = 0;
    std::uint8_t op = 0;
    std::uint8_t number_kind = 0;
    std::uint8_t number_size = 0;
    std::uint32_t root = 0;
    std::uint64_t size = 0;
};

/// Leads the parcels of a vote: the least and the greatest signature so far.
struct Ballot {
    Signature least;
    Signature greatest;
};

struct Step {
    enum class Kind : std::uint8_t {
        send,            // `from`, to the member
        receive,         // `into`, from the member
        receive_ballot,  // the same, but it may have any size, since members may disagree
        wait,            // for every send and receive so far
        merge,           // the ballot and data `from` the member with those `into`
        verdict,         // on the ballot `from`: the plan ends here if the members disagree
        combine,         // `from` the member with `into`
        copy,            // `from` to `into`
    };

    Kind kind = Kind::wait;
    std::uint32_t member = 0;
    std::uint32_t label = 0;
    Bytes from = {};
    std::span<std::byte> into = {};
};

struct Plan {
    /// `inline_limit` is the most data that can travel with a vote, and the same for every member.
    Plan(const Assignment& assignment, std::uint32_t own, std::uint32_t members, std::size_t inline_limit);

    std::vector<Step> steps;
    std::vector<std::byte> ballots;        // this member's, then room for another's
    std::unique_ptr<std::byte[]> scratch;  // NOLINT(modernize-avoid-c-arrays): a vector would zero it
};

}  // namespace weft::detail
