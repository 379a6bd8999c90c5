#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <random>

namespace weft::detail {

/// Random words that a peer cannot guess, read from the kernel in batches.
class Secrets {
public:
    std::uint64_t next();

    /// Replaces the kernel's randomness while a simulation runs on this thread, so that the run is repeatable.
    [[gnu::tls_model("initial-exec")]] static inline thread_local constinit std::mt19937_64* seeded = nullptr;

private:
    std::array<std::uint64_t, 32> words_{};
    std::size_t left_ = 0;
};

}  // namespace weft::detail
