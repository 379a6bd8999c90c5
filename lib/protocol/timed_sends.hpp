#pragma once

#include "base/pool.hpp"
#include "protocol/toolkit.hpp"

#include <weft/message.hpp>
#include <weft/timestamp.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

namespace weft::detail {

/// Sends that ask for their timestamps. Each is an ordinary send of any kind, whose record has a frame to itself. It
/// ends once that send and that frame both have.
class TimedSends {
public:
    explicit TimedSends(const Toolkit& kit) noexcept : kit_(kit) {}

    /// `send(options)` posts the ordinary send.
    template <class Send>
    Status post(const Roster& group, Peer destination, SendOptions options, Origin origin, Send send) {
        PeerState* const peer = kit_.context.find_member(group, destination);
        if (Status status = admit(peer, destination, options, origin); !status.done()) return status;
        Timed& timed = begin(*peer, *std::exchange(options.timestamps, nullptr));
        const Completion completion = std::exchange(options.completion, timed.send);
        Outbox::Isolation isolation(kit_.outbox, timed.id);  // NOLINT(misc-const-correctness): the outbox writes it
        const Status posted = send(options);
        return settle(timed, posted, isolation.record(), completion);
    }

    void on_frame_end(std::uint64_t id, const SendTimestamps& frame, const Status& status);

    /// Ends those that have nothing left to wait for, and returns how many.
    std::size_t advance();

    /// Null if it has ended. Otherwise the ordinary send, which must end before `give_up`.
    [[nodiscard]] const Request* send_of(std::uint64_t id) noexcept {
        const Timed* const timed = sends_.find(id);
        return timed != nullptr ? &timed->send : nullptr;
    }
    bool give_up(std::uint64_t id, Code why);

    /// For one peer, or all if it is null, once the ordinary sends have been ended.
    void abandon(const PeerState* peer, const Status& status);

    [[nodiscard]] bool empty() const noexcept { return sends_.empty(); }

private:
    struct Timed {
        std::uint64_t id = 0;
        PeerState* peer = nullptr;
        SendTimestamps* result = nullptr;
        SendTimestamps stamps;
        Request send;
        Notifier notifier;
        Deadlines::Timer timer;
        Status failure;
        bool accepted = false;
        bool frame_ended = false;
        bool offered = false;  // the frame did not carry the payload

        // Held only until the frame ends, since a tagged payload may wait for its receive for ever.
        Context::Charge charge;
        Ledger::Entry entry;
    };

    Status admit(const PeerState* peer, Peer destination, const SendOptions& options, Origin origin) const;
    Timed& begin(PeerState& peer, SendTimestamps& result);
    Status settle(Timed& timed, const Status& posted, std::optional<wire::Kind> record, const Completion& completion);
    bool try_end(Timed& timed);

    Toolkit kit_;
    Pool<Timed> sends_;
};

}  // namespace weft::detail
