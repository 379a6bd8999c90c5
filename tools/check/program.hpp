#pragma once

#include "check/check.hpp"

namespace tool::check {

/// All of weft-check but its checks, so that a test can give it some that fail. Returns the exit status.
int run_program(int argc, char** argv, Checks (*catalogue)()) noexcept;

}  // namespace tool::check
