#pragma once

#include "engine/core/peer_state.hpp"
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

    /// `end_send` is not called if the transport answers "try again".
    virtual void begin_send(const Frame& frame) noexcept = 0;
    virtual void end_send() = 0;

    /// If the frame need not wait, its handlers run between these two calls.
    virtual void begin_receive(const Frame& frame) noexcept = 0;
    virtual void end_receive() = 0;

    /// Between these two calls, frames for the peer wait in the backlog.
    virtual void begin_stall(Peer peer) = 0;
    virtual void end_stall(Peer peer) = 0;

protected:
    ~Observer() = default;
};

}  // namespace weft::detail
