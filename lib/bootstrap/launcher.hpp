#pragma once

#include <weft/options.hpp>

#include <string>

namespace weft::detail {

/// The job that weft-run started this process in, or else a job of one. Throws if a launcher is there but unusable.
Job find_job();

/// weft-run's name for the job: letters and digits. "0" without one.
std::string job_name();

/// The same for processes that can reach each other over loopback.
std::string host_identity();

}  // namespace weft::detail
