#pragma once

#include "bench/operation.hpp"
#include "bench/target.hpp"
#include "common/pattern.hpp"

#include <cstddef>
#include <cstdint>

// Rank 0's puts and gets, between memory that is registered at both ends.
namespace tool::bench {

class Puts {
public:
    static constexpr int legs = 1;

    Puts(Bench& bench, const Shape& shape);
    ~Puts();
    Puts(const Puts&) = delete;
    Puts& operator=(const Puts&) = delete;

    /// Each is waited for until it is visible at the target.
    void one_by_one(std::uint64_t puts, Histogram* histogram = nullptr);

    /// Each window ends with one `flush`.
    void stream(std::uint64_t puts);

private:
    enum class Until : std::uint8_t { sent, visible };

    void put(std::uint64_t count, Until until);
    void have_checked(std::uint64_t count);
    void check(std::uint64_t count);

    Bench& bench_;
    Shape shape_;
    Pipeline pipeline_;
    Pattern pattern_;
    Landing landing_;
    weft::Region source_;
    Target target_;
    std::uint64_t number_ = 0;  // of the next to be put, or at the target the next to be checked
};

class Gets {
public:
    static constexpr int legs = 1;

    Gets(Bench& bench, const Shape& shape);

    void one_by_one(std::uint64_t gets, Histogram* histogram = nullptr);
    void stream(std::uint64_t gets);

private:
    void get(std::uint64_t count);

    Bench& bench_;
    Shape shape_;
    Pipeline pipeline_;
    Pattern pattern_;
    Landing landing_;
    weft::Region destination_;
    Target target_;
    std::uint64_t posted_ = 0;
    std::uint64_t checked_ = 0;
};

}  // namespace tool::bench
