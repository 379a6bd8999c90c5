#pragma once

#include "base/ip_address.hpp"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::detail {

/// An address in the form "host:port", before any name lookup.
struct HostPort {
    /// Throws for a malformed address, with an error that shows the expected form.
    static HostPort parse(std::string_view text);

    /// The host's addresses, the best first. It may block, and throws if there is none.
    [[nodiscard]] std::vector<SocketAddress> resolve() const;

    std::string host;  // may be empty
    std::uint16_t port = 0;
};

}  // namespace weft::detail
