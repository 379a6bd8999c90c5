#pragma once

#include "bench/bench.hpp"
#include "bench/options.hpp"
#include "bench/result.hpp"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace tool::bench {

/// The sizes that a test takes.
struct Sizes {
    std::size_t usual = 8;
    bool (*takes)(std::size_t) = [](std::size_t /*size*/) { return true; };  // null if it carries no data
    const char* rule = "";
};

struct Test {
    enum class Kind : std::uint8_t { pair, many, collective, echo };

    std::string name;
    std::string summary;
    Sizes sizes;
    std::function<Result(Bench&, const Plan&, std::size_t)> measure;  // empty for echo, which `Echo` measures
    Kind kind = Kind::pair;
};

std::vector<Test> all_tests();

}  // namespace tool::bench
