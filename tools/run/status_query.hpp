#pragma once

#include "common/descriptor.hpp"

#include <cstddef>
#include <string>
#include <vector>

namespace tool::run {

/// Asks the ranks of a job that has timed out what they are waiting for. The query is one byte on each rank's socket.
/// Each worker that makes progress answers with one message: a line with the ranks that it waits for, then a line for
/// each reason.
class StatusQuery {
public:
    /// Creates the next rank's socket pair, and returns the rank's end.
    Descriptor add_rank();

    void ask() const noexcept;
    /// Describes the answers that these ranks have sent, as lines for standard error.
    [[nodiscard]] std::vector<std::string> report(const std::vector<std::size_t>& ranks) const;

private:
    std::vector<Descriptor> sockets_;
};

}  // namespace tool::run
