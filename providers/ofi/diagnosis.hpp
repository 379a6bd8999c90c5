#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// libfabric's errors are bare numbers. These functions look for the likely cause in this host's settings and limits.
namespace weft::detail::ofi {

/// Where the kernel lists RDMA devices.
inline constexpr const char* rdma_devices = "/sys/class/infiniband";

/// Why libfabric has no entry for a provider.
std::string why_absent(std::string_view provider, const std::string& devices = rdma_devices);

/// Hints at what may have made `call` fail in a job of `peers` workers, as sentences that each start with a space. May
/// be empty.
std::string remedy_for(std::string_view provider, std::string_view call, long error, std::size_t peers);

}  // namespace weft::detail::ofi
