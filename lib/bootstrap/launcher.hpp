#pragma once

#include <weft/options.hpp>

#include <string>

namespace weft::detail {

/// The job that a launcher started this process in, or else a job of one. Throws if a launcher is there but unusable.
/// Until the job's `allgather` is dropped, on this thread, another call waits: the ranks count rounds, so those of two
/// runtimes must not mix.
Job find_job(LogLevel level = LogLevel::warn);

/// weft-run's name for the job: letters and digits. "0" without one.
std::string job_name();

}  // namespace weft::detail
