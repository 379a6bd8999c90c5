#pragma once

#include <weft/options.hpp>

#include <string>

namespace weft::detail {

/// The job that a launcher started this process in, or else a job of one rank. Throws if there is a launcher but it is
/// unusable. Another call blocks until this thread drops the job's `allgather`, because the ranks count their exchanges
/// and those of two runtimes must not interleave.
Job find_job(LogLevel level = LogLevel::warn);

/// weft-run's name for the job, in letters and digits. It is "0" under any other launcher.
std::string job_name();

}  // namespace weft::detail
