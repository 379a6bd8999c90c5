#pragma once

#include "bench/operation.hpp"
#include "bench/target.hpp"

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tool::bench {

/// Rank 0's adds to a table of rank 1's that fits in the first-level cache. The operands use all the bits of a `Word`,
/// which has 32 or 64, and no two adds in a row go to the same one.
template <class Word>
class Atomics {
public:
    static constexpr int legs = 1;

    Atomics(Bench& bench, const Shape& shape);

    /// These fetch.
    void one_by_one(std::uint64_t adds, Histogram* histogram = nullptr);

    /// These do not, and only the last of each window has a completion.
    void stream(std::uint64_t adds);

private:
    void add_window(std::uint64_t length);
    void check_table();

    Bench& bench_;
    Shape shape_;
    std::vector<Word> table_;  // at the initiator, what the target's should hold
    Target target_;
    std::uint64_t state_ = 0;
    weft::Request request_;
};

extern template class Atomics<std::uint32_t>;
extern template class Atomics<std::uint64_t>;

}  // namespace tool::bench
