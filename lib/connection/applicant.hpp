#pragma once

#include "connection/handshake.hpp"

#include <memory>
#include <optional>

namespace weft::detail {

/// Whoever has connected to a server, until its greeting has come over the fabric. It takes no seat before it has
/// proved the key, and the program never hears of one that fails.
class Applicant final : public Contact {
public:
    /// `hello` if another worker has read it.
    Applicant(Desk& desk, Peer id, FileDescriptor socket, const std::optional<wire::Hello>& hello, Instant now);

    Next advance(Instant now) override;

private:
    Next step(Instant now);
    bool take_hello(const Note& note);
    void challenge(const wire::Hello& hello);

    std::unique_ptr<Line> line_;
    Instant deadline_;
    std::optional<Handshake> handshake_;
    std::unique_ptr<Seat> seat_;
};

}  // namespace weft::detail
