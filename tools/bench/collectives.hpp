#pragma once

#include "bench/operation.hpp"

#include <weft/region.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

// Collectives of all ranks. A window of them is posted at once, and then waited for.
namespace tool::bench {

/// A barrier carries no data. To verify one is to see, once it has ended, that every other rank has begun it.
class Barriers {
public:
    static constexpr int legs = 1;

    Barriers(Bench& bench, const Shape& shape);

    void one_by_one(std::uint64_t barriers, Histogram* histogram = nullptr);
    void stream(std::uint64_t barriers);

private:
    void run(std::uint64_t count);
    void check();

    Bench& bench_;
    Shape shape_;
    Pipeline pipeline_;
    std::uint64_t begun_ = 0;  // the others read it with atomics
    std::uint64_t ended_ = 0;
    weft::Region region_;
    std::vector<weft::Descriptor> others_;
};

class Allreduces {
public:
    using Value = std::uint32_t;
    static constexpr int legs = 1;

    Allreduces(Bench& bench, const Shape& shape);

    void one_by_one(std::uint64_t sums, Histogram* histogram = nullptr);
    void stream(std::uint64_t sums);

private:
    struct Buffers {
        std::vector<Value> values;
        std::vector<Value> result;
    };

    void run(std::uint64_t count);
    void fill(std::vector<Value>& values);
    void check(const std::vector<Value>& result);

    Bench& bench_;
    Shape shape_;
    Pipeline pipeline_;
    std::vector<Buffers> slots_;
    std::uint64_t filled_ = 0;
    std::uint64_t checked_ = 0;
};

}  // namespace tool::bench
