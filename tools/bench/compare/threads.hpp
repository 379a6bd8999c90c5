#pragma once

#include "bench/weft_backend.hpp"

namespace tool::bench {

/// Collective. Calls `use` with a stream between two threads of rank 0, each with its own worker. The sender runs on
/// rank 0's core and the receiver on rank 1's, while rank 1 sleeps.
void with_two_threads(WeftBackend& ranks, const Shape& shape, const std::function<void(const Timed&)>& use);

}  // namespace tool::bench
