#include "runtime/same_host.hpp"

#include "base/text.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/host.hpp"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

namespace weft::detail {
namespace {

using Wish = Whereabouts::Wish;

/// Empty if the rank takes part.
std::string_view why_it_stays_out(const Whereabouts& rank, bool one_host) {
    switch (rank.wish) {
        case Wish::on: return {};
        case Wish::unless_one_host:
            return one_host ? "a provider was named and the job is on one host. WEFT_LOCAL=on overrides that" : "";
        case Wish::nic_timestamps: return "the adapter's timestamps are required";
        default: return "WEFT_LOCAL is off";
    }
}

/// Runs `step` on the neighbours, and gathers what it gives them. `trouble` gets the first error of any.
std::vector<std::string> among(const Job& job, std::span<const std::uint32_t> neighbours, std::string& trouble,
                               const std::function<std::string()>& step) {
    const std::vector<Fields> all = together(job, [&]() -> Fields {
        try {
            return {"", neighbours.empty() || !trouble.empty() ? "" : step()};
        } catch (const Error& error) {
            return {error.what(), ""};
        }
    });
    std::vector<std::string> results;
    for (const std::uint32_t rank : neighbours) {
        const std::string& error = all[rank].at(0);
        if (trouble.empty() && !error.empty()) trouble = concat("on rank ", rank, ", ", printable(error));
        results.push_back(all[rank].at(1));
    }
    return results;
}

}  // namespace

Whereabouts own_whereabouts(const Settings& resolved, bool provider_is_named) {
    Wish wish = *resolved.local == Local::automatic && provider_is_named ? Wish::unless_one_host : Wish::on;
    if (*resolved.timestamps == Timestamps::nic) wish = Wish::nic_timestamps;
    if (*resolved.local == Local::off) wish = Wish::off;
    return {host_identity(), local::sharing_identity(), wish};
}

std::size_t count_ranks_beside(Rank rank, std::span<const Whereabouts> ranks) {
    return static_cast<std::size_t>(std::ranges::count(ranks, ranks[rank.value()].host, &Whereabouts::host));
}

SameHost meet_neighbours(const Job& job, std::span<const Whereabouts> ranks, const Limits& limits,
                         std::uint16_t workers) {
    const Whereabouts& own = ranks[job.rank.value()];
    const bool one_host = count_ranks_beside(job.rank, ranks) == job.size;
    const auto takes_part = [&](const Whereabouts& rank) { return why_it_stays_out(rank, one_host).empty(); };
    SameHost result{.note = std::string(why_it_stays_out(own, one_host))};
    if (std::ranges::none_of(ranks, takes_part)) return result;

    std::vector<std::uint32_t> neighbours;
    for (std::uint32_t rank = 0; rank < job.size && takes_part(own); ++rank) {
        if (ranks[rank].host != own.host) continue;
        const bool shares = ranks[rank].sharing == own.sharing;
        if (shares && takes_part(ranks[rank])) {
            neighbours.push_back(rank);
        } else if (result.note.empty()) {
            result.note = concat("rank ", rank, " is reached through the network, since ",
                                 shares ? concat("there ", why_it_stays_out(ranks[rank], one_host))
                                        : "it belongs to another user or container");
        }
    }

    std::shared_ptr<local::Neighbourhood> neighbourhood;
    std::string trouble;
    const std::vector<std::string> invitations = among(job, neighbours, trouble, [&] {
        neighbourhood = std::make_shared<local::Neighbourhood>(
            local::Neighbourhood::Plan{neighbours, job.rank.value(), job.size, workers, limits.transport.frame_limit,
                                       limits.send_bytes(), limits.slot_bytes});
        return neighbourhood->invitation();
    });
    among(job, neighbours, trouble, [&] {
        neighbourhood->join(invitations);
        return std::string();
    });
    if (neighbours.empty()) return result;
    const bool is_used = neighbours.size() * workers > 1;
    if (!trouble.empty()) return {.note = trouble, .warns = is_used && job.rank.value() == neighbours.front()};

    neighbourhood->seal();
    result.is_on = is_used || result.note.empty();
    if (result.note.empty()) {
        result.note =
            limits.transport.rma ? neighbourhood->why_two_copies() : "large data is copied twice: WEFT_RMA is off";
    }
    if (is_used) result.neighbourhood = std::move(neighbourhood);
    return result;
}

}  // namespace weft::detail
