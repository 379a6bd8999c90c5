#pragma once

#include "connection/handshake.hpp"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace weft::detail {

/// A server, as the program named it and as that was looked up.
struct ServerAddress {
    /// It may block. Throws if the text is no address.
    explicit ServerAddress(std::string_view text);

    std::string name;
    std::vector<SocketAddress> candidates;
};

/// A client's attempts to connect, until a greeting has crossed the fabric and come back. It tries each address in
/// turn, again and again, unless a server refuses it.
class Dial final : public Contact {
public:
    Dial(Desk& desk, Peer id, ServerAddress server, const ConnectOptions& options, Instant deadline);

    Next advance(Instant now) override;
    void cut(const Status& status) override;
    void explain(Reasons& reasons) const override;

private:
    enum class Phase : std::uint8_t { resting, connecting, awaiting_challenge, awaiting_introduction, greeting };

    bool step(Instant now);
    void take(const Note& note);
    void start_over(Instant now, std::string_view cause);
    Next succeed();
    [[nodiscard]] std::string obstacle() const;

    ServerAddress server_;
    wire::Hello hello_;
    std::chrono::nanoseconds timeout_;
    Instant deadline_;
    Notifier notifier_;

    Phase phase_ = Phase::resting;
    Instant next_try_;  // to connect, or to greet
    std::size_t attempts_ = 0;
    std::string last_cause_ = "no answer";
    std::unique_ptr<Line> line_;
    std::optional<Handshake> handshake_;
    std::unique_ptr<Seat> seat_;
};

}  // namespace weft::detail
