#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace weft::detail {

/// Words that a peer cannot guess, taken from the kernel in batches.
class Secrets {
public:
    std::uint64_t next();

private:
    std::array<std::uint64_t, 32> words_{};
    std::size_t left_ = 0;
};

}  // namespace weft::detail
