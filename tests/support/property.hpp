#pragma once

#include "support/catch.hpp"

#include <rapidcheck.h>

namespace test {

/// RapidCheck prints its seed. RC_PARAMS="seed=N max_success=M" repeats a run, or makes it longer.
template <class Property>
void check_property(const Property& property) {
    CHECK(rc::check(property));
}

}  // namespace test
