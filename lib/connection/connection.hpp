#pragma once

#include "connection/control_socket.hpp"
#include "connection/stage.hpp"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace weft::detail {

/// An established connection, from `on_join` until `on_leave`. Losing its control socket means that the peer failed.
///
/// The shutdown handshake: each end sends its frame counts whenever it has no work left for the other. An end that sees
/// both counts agree accepts no more operations and sends `shutdown`. Once both ends have, no frame that matters is in
/// flight, so either may close its endpoint at once.
class Connection final : public ConnectionStage {
public:
    /// Queues the `on_join` callback.
    Connection(ConnectionContext& context, Peer id, std::unique_ptr<ControlSocket> control,
               std::unique_ptr<PeerSlot> slot);

    Next advance(Instant now) override;
    bool leave(Instant deadline, const Completion& completion) override;
    void abort(const Status& status) override;
    void explain(Explanation& explanation) const override;

private:
    void begin_leaving(Openness openness);
    void listen();
    void compare_frame_counts();
    void end(const Status& outcome);
    void fail_waiting();
    void report_leave();

    std::unique_ptr<ControlSocket> control_;  // null once the connection has ended
    std::unique_ptr<PeerSlot> slot_;
    PeerState& peer_;
    std::string address_;

    bool leaving_ = false;
    bool shutdown_sent_ = false;
    bool shutdown_received_ = false;
    std::optional<wire::FrameCounts> ours_;
    std::optional<wire::FrameCounts> theirs_;
    Instant deadline_ = Instant::max();
    std::vector<OpId> waiting_;  // the program's disconnects
    Status outcome_;
    bool outcome_is_known_ = false;  // the program has learned it other than by `on_leave`
};

}  // namespace weft::detail
