#pragma once

#include "support/catch.hpp"
#include "support/shell.hpp"

namespace test {

/// If not, the test counts as skipped.
inline bool can_isolate() {
    static const bool isolates = shell("isolated true").status == 0;
    if (!isolates) skip("it needs iproute2, and the right to make namespaces");
    return isolates;
}

}  // namespace test
