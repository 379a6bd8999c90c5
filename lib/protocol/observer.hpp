#pragma once

#include "protocol/peer_table.hpp"
#include "wire/frame.hpp"

#include <cstdint>

namespace weft::detail {

/// Is told of a worker's traffic, for traces and statistics. It must not call back into the engine.
class Observer {
public:
    struct Frame {
        const PeerState& peer;
        wire::Lane lane;
        std::uint32_t sequence;  // on the message lane
        Bytes body;
    };

    /// The end is left out if the transport answers "try again".
    virtual void begin_send(const Frame& frame) noexcept = 0;
    virtual void end_send() = 0;

    /// The handlers of a frame that need not wait run between these.
    virtual void begin_receive(const Frame& frame) noexcept = 0;
    virtual void end_receive() = 0;

    /// Between these, frames for the peer wait in the backlog.
    virtual void begin_stall(Peer peer) = 0;
    virtual void end_stall(Peer peer) = 0;

protected:
    ~Observer() = default;
};

}  // namespace weft::detail
