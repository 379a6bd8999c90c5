#pragma once

#include "common/descriptor.hpp"

#include <cstddef>
#include <string>
#include <vector>

namespace tool::run {

/// Asks the ranks of a job that has timed out what they are waiting for. The question is one byte on a socket for each
/// rank. Each worker that makes progress answers with one message: a line with the ranks that it waits for, and then a
/// line for each reason.
class Inquiry {
public:
    /// Returns the new rank's end.
    Descriptor add_rank();

    void ask() const noexcept;
    /// Lines about the answers that have come from these ranks.
    [[nodiscard]] std::vector<std::string> report(const std::vector<std::size_t>& ranks) const;

private:
    std::vector<Descriptor> sockets_;
};

}  // namespace tool::run
