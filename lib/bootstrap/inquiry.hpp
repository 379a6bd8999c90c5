#pragma once

#include "base/file_descriptor.hpp"

#include <weft/peer.hpp>

#include <optional>
#include <set>
#include <string>
#include <vector>

namespace weft::detail {

/// weft-run's question to the ranks of a job that has timed out. It writes a byte to a socket that keeps the bounds of
/// messages. Nobody reads that, so every worker sees it. Each answers with one message: a line with the ranks that it
/// waits for, and then a line for each reason. Any thread may use this.
class Inquiry {
public:
    /// Empty unless weft-run has given this rank such a socket.
    static std::optional<Inquiry> inherit(Rank rank, std::uint32_t size);

    [[nodiscard]] bool has_been_made() const noexcept;
    void answer(const std::set<Peer>& awaited, const std::vector<std::string>& reasons) const;

private:
    explicit Inquiry(FileDescriptor socket) noexcept : socket_(std::move(socket)) {}

    FileDescriptor socket_;
};

}  // namespace weft::detail
