#pragma once

#include "bootstrap/rank_location.hpp"
#include "engine/core/limits.hpp"
#include "local/node.hpp"

#include <weft/options.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

// How the ranks of a host agree on whether they talk through shared memory.
namespace weft::detail {

RankLocation own_location(const Settings& resolved, bool provider_is_named);

/// The outcome of setting up shared memory, for one rank.
struct SameHost {
    bool is_on = false;
    /// Why shared memory is off, or what it lacks. It becomes `ProviderInfo::local_note`.
    std::string note = {};
    bool warns = false;                            // this rank logs the note as a warning
    std::shared_ptr<const local::Node> node = {};  // null if the node would have only one worker
};

/// Maps the shared memory of the other ranks on this host. It is a collective call of the job. If any rank of a node
/// cannot map it, the whole node uses the network instead.
SameHost set_up_shared_memory(const Job& job, std::span<const RankLocation> ranks, const Limits& limits,
                              std::uint16_t workers);

}  // namespace weft::detail
