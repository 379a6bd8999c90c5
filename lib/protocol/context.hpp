#pragma once

#include "base/list.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "protocol/budget.hpp"
#include "protocol/faults.hpp"
#include "protocol/frame_store.hpp"
#include "protocol/limits.hpp"
#include "protocol/peer_table.hpp"
#include "transport/transport.hpp"

#include <weft/statistics.hpp>

#include <memory>
#include <optional>
#include <string_view>
#include <utility>

namespace weft::detail {

/// What the parts of one worker's protocol share.
struct Context {
    Context(Transport& worker_transport, const Limits& worker_limits, PeerTable job, Log worker_log)
        : transport(worker_transport),
          limits(worker_limits),
          peers(std::move(job)),
          store(limits.hold_blocks + limits.backlog_bytes / FrameStore::block_footprint),
          backlog(limits.backlog_bytes),
          log(worker_log) {}

    /// Only marks the peer, so any part may call it at any point. The engine ends its operations later in the turn.
    void fail_peer(PeerState& peer, std::string_view reason) {
        if (peer.failed()) return;
        peer.failure = failure(Code::peer_failed, name_of(peer.id), " has failed: ", reason);
        newly_failed.push_back(peer);
    }

    template <class... Pieces>
    void malformed(const PeerState& peer, const Pieces&... what) {
        faults.report(failure(Code::protocol_error, "malformed frame from ", name_of(peer.id), ": ", what...));
    }

    /// Empty if the provider refuses, as it does at the limit on locked memory. The data can still go in frames.
    std::optional<std::unique_ptr<Registration>> try_register(Bytes memory, Access access) {
        try {
            return transport.register_memory(memory, access);
        } catch (const Error& error) {
            if (!std::exchange(warned_of_registration, true))
                log.warn(error.what(), " Such messages are copied instead.");
            return std::nullopt;
        }
    }

    Transport& transport;
    Limits limits;
    PeerTable peers;
    FrameStore store;
    BacklogBudget backlog;
    Log log;
    bool warned_of_registration = false;
    Faults faults;
    Statistics statistics;
    List<PeerState, &PeerState::next_failed> newly_failed;
};

}  // namespace weft::detail
