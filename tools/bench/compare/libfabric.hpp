#pragma once

#include "bench/weft_backend.hpp"

#include <vector>

namespace tool::bench {

/// The back end for bare libfabric. weft starts the two ranks, picks the provider and exchanges the addresses, but
/// carries none of the timed traffic.
class LibfabricBackend final : public WeftBackend {
public:
    using WeftBackend::WeftBackend;
};

/// The portable tests and `get`.
std::vector<Test> libfabric_tests();

}  // namespace tool::bench
