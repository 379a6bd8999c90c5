#pragma once

#include "check/check.hpp"

namespace tool::check {

/// weft-check's `main`. The checks are a parameter so that a test can supply some that fail. Returns the exit status.
int run_program(int argc, char** argv, Checks (*catalogue)()) noexcept;

}  // namespace tool::check
