#pragma once

#include "local/neighbourhood.hpp"
#include "protocol/limits.hpp"

#include <weft/options.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

// How the ranks of a host agree on whether they talk through shared memory.
namespace weft::detail {

/// What each rank tells the others first.
struct Whereabouts {
    enum class Wish : char { on, unless_one_host, off, nic_timestamps };

    std::string host;
    std::string sharing;
    Wish wish = Wish::off;
};

Whereabouts own_whereabouts(const Settings& resolved, bool provider_is_named);

/// Those on its host, and itself.
std::size_t count_ranks_beside(Rank rank, std::span<const Whereabouts> ranks);

struct SameHost {
    bool is_on = false;
    std::string note = {};
    bool warns = false;                                              // this rank should tell the user of the note
    std::shared_ptr<const local::Neighbourhood> neighbourhood = {};  // null if a worker would be alone in it
};

/// Collective. If any rank of a neighbourhood cannot share memory, none of it does.
SameHost meet_neighbours(const Job& job, std::span<const Whereabouts> ranks, const Limits& limits,
                         std::uint16_t workers);

}  // namespace weft::detail
