#pragma once

#include "connection/contact.hpp"
#include "connection/line.hpp"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace weft::detail {

/// A peer that has joined, until the program has been told that it has left. The end of its line is its failure.
///
/// To leave in order, each end sends its tally whenever it has nothing left to do for the other. One that sees the
/// tallies agree accepts nothing more and says bye. Once both have, no frame that matters is on its way, so either may
/// close its endpoint at once.
class Connection final : public Contact {
public:
    /// Tells the program.
    Connection(Desk& desk, Peer id, std::unique_ptr<Line> line, std::unique_ptr<Seat> seat);

    Next advance(Instant now) override;
    bool leave(Instant deadline, const Completion& completion) override;
    void cut(const Status& status) override;
    void explain(Reasons& reasons) const override;

private:
    void begin_leaving(Openness openness);
    void listen();
    void compare_tallies();
    void end(const Status& outcome);
    void fail_waiting();
    void tell_program();

    std::unique_ptr<Line> line_;  // null once it has ended
    std::unique_ptr<Seat> seat_;
    PeerState& peer_;
    std::string address_;

    bool leaving_ = false;
    bool said_bye_ = false;
    bool heard_bye_ = false;
    std::optional<wire::Tally> ours_;
    std::optional<wire::Tally> theirs_;
    Instant deadline_ = Instant::max();
    std::vector<Notifier> waiting_;
    Status outcome_;
    bool outcome_is_known_ = false;  // to the program, in another way than by `on_leave`
};

}  // namespace weft::detail
