#pragma once

#include "connection/handshake.hpp"

#include <memory>
#include <optional>

namespace weft::detail {

/// An accepted socket whose handshake is unfinished, until the client's first frame arrives over the fabric. It gets a
/// peer slot only after it authenticates, and the program never hears of one that fails.
class PendingAccept final : public ConnectionStage {
public:
    /// `hello` is set if another worker accepted the socket and has already read that message.
    PendingAccept(ConnectionContext& context, Peer id, FileDescriptor socket, const std::optional<wire::Hello>& hello,
                  Instant now);

    Next advance(Instant now) override;

private:
    Next step(Instant now);
    bool take_hello(const ControlMessage& message);
    void challenge(const wire::Hello& hello);

    std::unique_ptr<ControlSocket> control_;
    Instant deadline_;
    std::optional<Handshake> handshake_;
    std::unique_ptr<PeerSlot> slot_;
};

}  // namespace weft::detail
