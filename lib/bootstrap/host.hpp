#pragma once

#include <cstdint>
#include <string>

// What ranks compare to learn which of them are on one host.
namespace weft::detail {

std::string host_name();

/// The same for processes that share their network interfaces.
std::string network_identity();

/// The same for processes that can reach each other over loopback, and that go by one host name.
std::string host_identity();

/// The same for processes whose monotonic clocks are one.
std::uint64_t clock_identity();

}  // namespace weft::detail
