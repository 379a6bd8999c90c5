#pragma once

#include "common/descriptor.hpp"
#include "probe/sample.hpp"

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace tool::probe {

/// Stores the samples until the clocks have been fitted. They go in an unnamed file, so that memory does not grow with
/// their number.
class Spool {
public:
    Spool();

    void add(const Sample& sample);
    [[nodiscard]] std::uint64_t size() const noexcept { return written_ + newest_.size(); }
    void for_each(const std::function<void(const Sample&)>& visit) const;

private:
    static constexpr std::size_t block = 1024;  // samples

    std::string failure_;
    Descriptor file_;
    std::uint64_t written_ = 0;
    std::vector<Sample> newest_;
};

}  // namespace tool::probe
