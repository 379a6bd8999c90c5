#pragma once

#include "engine/channel/control.hpp"
#include "engine/coll/records.hpp"
#include "engine/core/groups.hpp"
#include "engine/core/peer_table.hpp"

#include <weft/status.hpp>

#include <cstdint>
#include <limits>
#include <map>

namespace weft::detail {

/// Which of a group's collective calls have failed. A member that fails a call cannot send the steps that others wait
/// for, so it tells them, and each passes the news on. That reaches all members in a logarithmic number of rounds.
class Aborts {
public:
    Aborts(PeerTable& peers, Control& control, const RankMap& members) noexcept
        : peers_(peers), control_(control), members_(members) {}

    /// Null unless that call has failed.
    [[nodiscard]] const Status* find(std::uint64_t call) const noexcept {
        if (const auto found = single_.find(call); found != single_.end()) return &found->second;
        return call >= broken_from_ ? &broken_ : nullptr;
    }
    /// Whether every call from some call on has failed.
    [[nodiscard]] bool is_broken() const noexcept { return broken_from_ != none; }

    /// Records the failure, and tells the other members if it is news. The header's `group` is filled in.
    void spread(wire::coll::Abort abort, const Status& status);
    /// Tells one member that a call has failed, which `find` must know.
    void tell(PeerState& peer, std::uint64_t call);
    /// Fails the calls from this one on, and tells nobody.
    void break_from(std::uint64_t call, const Status& status);

    /// Forgets single calls that no member can still be in.
    void forget_before(std::uint64_t call) {
        if (!single_.empty()) single_.erase(single_.begin(), single_.lower_bound(call));
    }

private:
    static constexpr std::uint64_t none = std::numeric_limits<std::uint64_t>::max();

    void send(PeerState& peer, wire::coll::Abort abort, const Status& status);

    PeerTable& peers_;
    Control& control_;
    const RankMap& members_;
    std::map<std::uint64_t, Status> single_;
    std::uint64_t broken_from_ = none;
    Status broken_;
};

}  // namespace weft::detail
