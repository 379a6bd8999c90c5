#pragma once

#include <rdma/fabric.h>

#include <cstddef>
#include <limits>
#include <string>

// A libfabric provider named efa, which libfabric loads from FI_PROVIDER_PATH. Its endpoints reach only those of their
// own process. It behaves as the efa of the libfabric that loaded it, and where that would abort, hang or corrupt
// memory, or weft must not rely on it, the stand-in names the broken rule and aborts.
namespace test::efa {

inline constexpr const char* domain_name = "standin0-rdm";

/// Whether the libfabric that is loaded is at least this version.
inline bool since(unsigned major, unsigned minor) {
    return fi_version() >= FI_VERSION(major, minor);
}

struct Host {
    std::size_t receive_queue = 8192;  // messages that an endpoint takes while it is not polling
    std::size_t largest_registration = std::numeric_limits<std::size_t>::max();
    bool device_reads = true;
    bool kernel_protects_fork = true;
};

/// While one lives, the host is as given, and a call that breaks a rule fails and is noted instead of aborting.
class Trial {
public:
    explicit Trial(const Host& host = {});
    ~Trial();
    Trial(const Trial&) = delete;
    Trial& operator=(const Trial&) = delete;

    /// The rules that were broken since the last call, a line for each.
    std::string take_broken();

    void note(const std::string& rule) { broken_ += rule + '\n'; }

private:
    std::string broken_;
};

/// Puts an error on the event queue of every endpoint.
void raise_event(int error, int provider_error);

/// How many addresses the open address tables hold in all.
std::size_t addresses_held();

}  // namespace test::efa
