#include "api/same_host.hpp"

#include "base/text.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/host.hpp"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

namespace weft::detail {
namespace {

using LocalMode = RankLocation::LocalMode;

/// Why a rank does not use shared memory. Empty if it does.
std::string_view why_no_shared_memory(const RankLocation& rank, bool one_host) {
    switch (rank.local_mode) {
        case LocalMode::on: return {};
        case LocalMode::unless_one_host:
            return one_host ? "a provider was named and the job is on one host. WEFT_LOCAL=on overrides that" : "";
        case LocalMode::nic_timestamps: return "the adapter's timestamps are required";
        default: return "WEFT_LOCAL is off";
    }
}

/// A collective of the job that runs `step` on the ranks of this node and returns their results. `first_error` gets the
/// first error of any of them, and once it is set, later steps are skipped.
std::vector<std::string> run_on_node(const Job& job, std::span<const std::uint32_t> local_ranks,
                                     std::string& first_error, const std::function<std::string()>& step) {
    const std::vector<Fields> all = run_on_all_ranks(job, [&]() -> Fields {
        try {
            return {"", local_ranks.empty() || !first_error.empty() ? "" : step()};
        } catch (const Error& error) {
            return {error.what(), ""};
        }
    });
    std::vector<std::string> results;
    for (const std::uint32_t rank : local_ranks) {
        const std::string& error = all[rank].at(0);
        if (first_error.empty() && !error.empty()) first_error = concat("on rank ", rank, ", ", printable(error));
        results.push_back(all[rank].at(1));
    }
    return results;
}

}  // namespace

RankLocation own_location(const Settings& resolved, bool provider_is_named) {
    LocalMode local_mode =
        *resolved.local == Local::automatic && provider_is_named ? LocalMode::unless_one_host : LocalMode::on;
    if (*resolved.timestamps == Timestamps::nic) local_mode = LocalMode::nic_timestamps;
    if (*resolved.local == Local::off) local_mode = LocalMode::off;
    return {host_identity(), local::sharing_identity(), local_mode};
}

SameHost set_up_shared_memory(const Job& job, std::span<const RankLocation> ranks, const Limits& limits,
                              std::uint16_t workers) {
    const RankLocation& own = ranks[job.rank.value()];
    const bool one_host = count_ranks_on_host(job.rank, ranks) == job.size;
    const auto takes_part = [&](const RankLocation& rank) { return why_no_shared_memory(rank, one_host).empty(); };
    SameHost result{.note = std::string(why_no_shared_memory(own, one_host))};
    if (std::ranges::none_of(ranks, takes_part)) return result;

    std::vector<std::uint32_t> local_ranks;
    for (std::uint32_t rank = 0; rank < job.size && takes_part(own); ++rank) {
        if (ranks[rank].host != own.host) continue;
        const bool shares = ranks[rank].sharing == own.sharing;
        if (shares && takes_part(ranks[rank])) {
            local_ranks.push_back(rank);
        } else if (result.note.empty()) {
            result.note = concat("rank ", rank, " is reached through the network, since ",
                                 shares ? concat("there ", why_no_shared_memory(ranks[rank], one_host))
                                        : "it belongs to another user or container");
        }
    }

    std::shared_ptr<local::Node> node;
    std::string first_error;
    const std::vector<std::string> handles = run_on_node(job, local_ranks, first_error, [&] {
        node = std::make_shared<local::Node>(local::Node::Config{local_ranks, job.rank.value(), job.size, workers,
                                                                 limits.transport.frame_limit, limits.send_bytes(),
                                                                 limits.slot_bytes});
        return node->handle();
    });
    run_on_node(job, local_ranks, first_error, [&] {
        node->join(handles);
        return std::string();
    });
    if (local_ranks.empty()) return result;
    const bool is_used = local_ranks.size() * workers > 1;
    if (!first_error.empty()) return {.note = first_error, .warns = is_used && job.rank.value() == local_ranks.front()};

    node->seal();
    result.is_on = is_used || result.note.empty();
    if (result.note.empty()) {
        result.note = limits.transport.rma ? node->why_two_copies() : "large data is copied twice: WEFT_RMA is off";
    }
    if (is_used) result.node = std::move(node);
    return result;
}

}  // namespace weft::detail
