#pragma once

#include "engine/coll/records.hpp"
#include "engine/coll/reduction.hpp"

#include <weft/bytes.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

// The algorithms of the collectives, each as a list of steps for one member. They know nothing of how data travels.
namespace weft::detail {

enum class CollectiveKind : std::uint8_t { barrier, broadcast, reduce, allreduce, allgather, alltoall, quiesce, close };

/// One member's arguments to a collective.
struct CollectiveArgs {
    CollectiveKind kind = CollectiveKind::barrier;
    std::uint32_t root = 0;
    Reduction reduction = {};
    Bytes input = {};
    std::span<std::byte> output = {};
    std::vector<Bytes> to = {};  // for alltoall
    std::vector<std::span<std::byte>> from = {};
    std::shared_ptr<void> keep = {};  // memory in which the spans may lie
    bool more_follow = false;         // for close: weft has collectives of its own to run afterwards
};

using Signature = wire::coll::Signature;

Signature signature_of(const CollectiveArgs& args) noexcept;
/// Such as "broadcast of 8 bytes from member 0".
std::string describe(const Signature& signature);

/// The root of a broadcast and the leaves of a reduction wait for nobody. So that the steps which wait at a slow member
/// are bounded, every call with such a number ends with a barrier, and no member gets further ahead than this.
inline constexpr std::uint64_t most_calls_ahead = 64;

struct Step {
    enum class Kind : std::uint8_t {
        send,     // `from`, to the member
        receive,  // `into`, from the member
        wait,     // for every send and receive so far
        combine,  // `from`, which came from the member, with `into`
        copy,     // `from` to `into`
    };

    Kind kind = Kind::wait;
    std::uint32_t member = 0;
    std::uint32_t label = 0;
    Bytes from = {};
    std::span<std::byte> into = {};
};

/// It is reused from call to call, so that a small collective allocates nothing.
class Schedule {
public:
    /// `call` is the collective's number in its group.
    void build(const CollectiveArgs& args, std::uint32_t own, std::uint32_t members, std::uint64_t call);
    /// Frees the scratch memory of a large reduction.
    void clear() noexcept;

    std::vector<Step> steps;

private:
    class Builder;

    std::span<std::byte> scratch(std::size_t size);

    std::vector<std::byte> small_scratch_;
    std::unique_ptr<std::byte[]> large_scratch_;  // NOLINT(modernize-avoid-c-arrays): a vector would zero it
};

}  // namespace weft::detail
