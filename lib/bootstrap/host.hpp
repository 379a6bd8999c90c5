#pragma once

#include <cstdint>
#include <string>

// Identities that ranks compare to learn which of them share a host, a network or a clock.
namespace weft::detail {

std::string host_name();

/// Equal for processes that share their network interfaces.
std::string network_identity();

/// Equal for processes that can reach each other over loopback and have the same host name.
std::string host_identity();

/// Equal for processes that share a monotonic clock.
std::uint64_t clock_identity();

}  // namespace weft::detail
