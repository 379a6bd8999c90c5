#include "ofi/quirks.hpp"

#include <rdma/fabric.h>

namespace weft::detail::ofi {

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

    descriptor_always_ready = core == "net";
}

}  // namespace weft::detail::ofi
