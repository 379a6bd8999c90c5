#pragma once

#include "connection/handshake.hpp"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace weft::detail {

/// A server's address as the program wrote it, and the socket addresses that it resolves to.
struct ServerAddress {
    /// May block on a name lookup. Throws if the text is not an address.
    explicit ServerAddress(std::string_view text);

    std::string name;
    std::vector<SocketAddress> candidates;
};

/// The client's side of a connection, until a first frame has crossed the fabric in both directions. It tries the
/// server's addresses in turn until its deadline, and stops early only if a server refuses it.
class Connector final : public ConnectionStage {
public:
    Connector(ConnectionContext& context, Peer id, ServerAddress server, const ConnectOptions& options,
              Instant deadline);

    Next advance(Instant now) override;
    void abort(const Status& status) override;
    void explain(Explanation& explanation) const override;

private:
    class Connect;

    enum class Phase : std::uint8_t {
        resting,
        connecting,
        awaiting_challenge,
        awaiting_endpoint_info,
        checking_fabric
    };

    bool step(Instant now);
    void take(const ControlMessage& message);
    void start_over(Instant now, std::string_view cause);
    [[nodiscard]] Connect* op() const noexcept;
    [[nodiscard]] bool has_joined() const noexcept;
    Next succeed();
    [[nodiscard]] std::string obstacle() const;

    ServerAddress server_;
    wire::Hello hello_;
    std::chrono::nanoseconds timeout_;
    Instant deadline_;
    OpId op_;  // the program's operation, which no longer exists once it has been cancelled

    Phase phase_ = Phase::resting;
    Instant next_try_;  // when to connect again, or to resend the first frame
    std::size_t attempts_ = 0;
    std::string last_cause_ = "no answer";
    std::unique_ptr<ControlSocket> control_;
    std::optional<Handshake> handshake_;
    std::unique_ptr<PeerSlot> slot_;
};

}  // namespace weft::detail
