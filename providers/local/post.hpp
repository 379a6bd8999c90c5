#pragma once

#include "base/pool.hpp"
#include "local/neighbours.hpp"

#include <cstddef>
#include <cstdint>

namespace weft::detail::local {

/// Writes and reads the slots of lanes. A frame that fits one is copied into it. A longer one stays where it was
/// packed, and its send ends when the receiver has handled it there.
class Post {
public:
    class Helper {
    public:
        virtual void on_plea(Neighbour& neighbour, Bytes plea) = 0;

    protected:
        ~Helper() = default;
    };

    Post(Neighbours& neighbours, Helper& helper) : neighbours_(neighbours), helper_(helper) {
        const Layout& layout = neighbours.own().layout();
        loans_.reserve(layout.frame_bytes / layout.frame_limit);
    }

    Status send(Neighbour& to, const Departure& frame, Operation& operation);

    [[nodiscard]] static bool has_room(Neighbour& to) noexcept {
        if (to.sent - to.known_consumed <= to.out_mask) [[likely]] {
            return true;
        }
        to.known_consumed = to.out.consumed.load(std::memory_order_acquire);
        return to.sent - to.known_consumed <= to.out_mask;
    }

    /// There must be room.
    void send_plea(Neighbour& to, Bytes plea) noexcept;

    /// Takes a bounded batch of what has come from the neighbour, and ends the loans that it has returned.
    std::size_t collect(Neighbour& from, Listener& listener) {
        const std::size_t events = from.has_arrival() ? receive(from, listener) : 0;
        return from.loans.empty() ? events : events + end_returned_loans(from);
    }

    void end_loans(Neighbour& neighbour, const Status& status);

private:
    Status lend(Neighbour& to, const Departure& frame, Operation& operation);
    void publish(Neighbour& to, std::uint64_t header, Bytes bytes) noexcept;
    std::size_t receive(Neighbour& from, Listener& listener);
    std::size_t end_returned_loans(Neighbour& neighbour);
    void end_first_loan(Neighbour& neighbour, const Status& status);

    Neighbours& neighbours_;
    Helper& helper_;
    Pool<Loan> loans_;
};

}  // namespace weft::detail::local
