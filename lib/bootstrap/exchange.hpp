#pragma once

#include <weft/options.hpp>

#include <functional>
#include <string>
#include <vector>

namespace weft::detail {

using Fields = std::vector<std::string>;

/// Throws unless the job's rank, size and callback make sense together.
void check_job(const Job& job);

/// A collective of the job: runs `step` on this rank and gathers every rank's result. If it throws on any rank, this
/// throws on all, so that none is left waiting. It also refuses ranks of different wire versions.
std::vector<Fields> run_on_all_ranks(const Job& job, const std::function<Fields()>& step);

/// Throws the error for gathered fields that no rank can have sent.
[[noreturn]] void refuse_damaged_exchange();

}  // namespace weft::detail
