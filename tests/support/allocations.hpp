#pragma once

#include <cstdint>

namespace test {

/// How often `operator new` has been called. Under a sanitizer, which has its own, it stays 0.
std::uint64_t allocations() noexcept;

}  // namespace test
