#pragma once

#include "protocol/context.hpp"
#include "protocol/control.hpp"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weft::detail {

/// Decides when a peer that has gone, or is silent, has failed.
class Liveness {
public:
    Liveness(Context& context, Link& link, Control& control) noexcept
        : context_(context), link_(link), control_(control) {}

    /// There is evidence that the peer's worker is no more.
    void note_departure(PeerState& peer, std::string_view cause);
    /// Call at the end of a turn that may have begun something with a peer.
    void review_departures() {
        if (!excused_.empty()) fail_unexcused();
    }

    /// Hails the peers that are quiet, and fails those that have been silent for the limit, if there is one.
    void check_silence();
    /// A provider that has no descriptor or memory for a connection says "try again" for ever, as it does while the
    /// peer is busy. This fails the peers that it has long refused to reach, if the process is near such a limit.
    void check_refusals();
    /// False if the greeting is not about this.
    bool on_greeting(PeerState& peer, std::uint32_t marks);

private:
    [[nodiscard]] bool may_have_closed(const PeerState& peer) const noexcept;
    void fail_unexcused();

    Context& context_;
    Link& link_;
    Control& control_;
    std::vector<std::pair<PeerState*, std::string>> excused_;
    Time last_check_{};
    std::uint64_t retries_seen_ = 0;
    Time refusing_since_{};
};

}  // namespace weft::detail
