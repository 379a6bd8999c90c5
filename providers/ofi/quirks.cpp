#include "ofi/quirks.hpp"

#include "base/quantity.hpp"

#include <rdma/fabric.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

namespace weft::detail::ofi {
namespace {

bool may_copy_across_processes() {
    const char* const disabled = std::getenv("FI_SHM_DISABLE_CMA");  // NOLINT(concurrency-mt-unsafe)
    int ptrace_scope = 0;
    std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> ptrace_scope;
    // A container's filter may forbid the call outright.
    char from = 0;
    char to = 0;
    const iovec source{&from, 1};
    const iovec target{&to, 1};
    return (disabled == nullptr || !read_switch(disabled).value_or(false)) && ptrace_scope == 0 &&
           process_vm_readv(getpid(), &target, 1, &source, 1, 0) == 1;
}

}  // namespace

// Otherwise shm serves RMA when the target polls, and tells it nothing. So the target takes itself for idle, and naps.
bool Quirks::rma_crawls() const {
    return copies_across_processes && !may_copy_across_processes();
}

Quirks::Quirks(std::string_view provider, std::uint32_t version) {
    const std::string_view core = provider.substr(0, provider.find(';'));
    const bool shm = provider == "shm";
    const bool efa = provider == "efa";
    const bool since_2 = version >= FI_VERSION(2, 0);

    // These offer every network interface, and take the outward one unless told otherwise.
    uses_sockets = core == "tcp" || core == "net" || core == "udp" || core == "sockets";

    one_host_only = shm || provider == "sm2";

    // shm's table of peers has a fixed size. Its endpoints are files, which it names by process id unless told
    // otherwise, so a killed process would leave one in the way of a later one.
    if (shm) most_peers = 256;
    named_by_file = shm;

    // From 2.5, shm takes a shortcut to an endpoint of its own process that leaves a pointer unset, and crashes when
    // that endpoint sends back more than an inline message.
    local_shortcut_is_broken = shm && version >= FI_VERSION(2, 5);

    // FI_OPT_MIN_MULTI_RECV crashes these before fi_enable. From 2.0 it is silently ignored after.
    minimum_after_enable = !since_2 && (shm || (efa && version >= FI_VERSION(1, 19)));

    // rxm 1.x, net and early native tcp release a buffer with the frame that was placed last, which may complete first.
    release_comes_last = shm || efa || (provider == "tcp" && version >= FI_VERSION(1, 20)) ||
                         (provider.ends_with(";ofi_rxm") && since_2);

    // A frame that follows the end of a write finds its data, unasked. Asking shm for that order, or for delivery,
    // makes every RMA wait for the target to poll, and the target gets no completion that would keep it awake.
    writes_land_first = shm;
    copies_across_processes = shm;

    // In software a key is checked as a transfer begins, if at all.
    rma_outlives_registration = uses_sockets || one_host_only;

    descriptor_always_ready = core == "net";
}

}  // namespace weft::detail::ofi
