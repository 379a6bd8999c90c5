#pragma once

#include <weft/options.hpp>

#include <functional>
#include <string>
#include <vector>

namespace weft::detail {

using Fields = std::vector<std::string>;

/// Throws unless the job's rank, size and callback make sense together.
void check_job(const Job& job);

/// Runs `step` here and gathers every rank's result. If it throws on any rank, this throws on all, so that none is
/// left waiting. Ranks of different wire versions are refused here too.
std::vector<Fields> run_on_all_ranks(const Job& job, const std::function<Fields()>& step);

/// For fields that no rank can have sent.
[[noreturn]] void refuse_damaged_exchange();

}  // namespace weft::detail
