#pragma once

#include "protocol/collective.hpp"
#include "protocol/context.hpp"
#include "protocol/control.hpp"
#include "protocol/farewell.hpp"
#include "protocol/handlers.hpp"
#include "protocol/inbox.hpp"
#include "protocol/large_receives.hpp"
#include "protocol/large_sends.hpp"
#include "protocol/link.hpp"
#include "protocol/notifier.hpp"
#include "protocol/outbox.hpp"

#include <weft/worker.hpp>

#include <cstddef>
#include <cstdint>

namespace weft::detail {

inline std::size_t total_size(Parts parts) noexcept {
    std::size_t size = 0;
    for (const Bytes part : parts) size += part.size();
    return size;
}

/// What a turn may do besides moving data.
struct Turn {
    bool may_call = true;    // run handlers and callbacks
    bool ends_burst = true;  // let the next message to each peer leave at once
};

/// What a worker may do when a turn has found nothing.
enum class Rest : std::uint8_t {
    none,   // there is work
    nap,    // something must be tried again, and no event will say when
    sleep,  // until the transport has an event
};

/// One worker's protocol. It never blocks, and has no thread, lock or clock.
class Engine final : private Link::Receiver {
public:
    /// The transport must outlive the engine, and be shut down before it is destroyed.
    Engine(Transport& transport, const Limits& limits, PeerTable peers, Log log);

    Status send(Peer destination, HandlerId handler, Parts parts, const SendOptions& options, Origin origin);

    /// Returns how many things happened. Receives come first: they return the credit that sends need. It is inline
    /// because a poll is often a system call, after which every return is mispredicted.
    std::size_t progress(Turn turn) {
        may_call_ = turn.may_call;
        if (turn.ends_burst) outbox_.end_burst();
        const std::size_t events = link_.poll();
        if (events == 0 && !collective_.running() && rest(turn.may_call) == Rest::sleep) return 0;
        return events + follow_up(turn);
    }

    /// Returns how many frames of messages left, each of which may have made room for a send.
    std::size_t push();
    void end_burst() noexcept { outbox_.end_burst(); }

    [[nodiscard]] Rest rest(bool may_call) const noexcept {
        const bool calls_wait = inbox_.has_ready() || large_receives_.has_deliveries() || !callbacks_.empty();
        if (link_.has_own_frames() || !context_.newly_failed.empty() || (may_call && calls_wait)) return Rest::none;
        return has_unsent() ? Rest::nap : Rest::sleep;
    }

    void begin_flush();
    Status flush_status() const;

    /// Closing, in this order: refuse sends, quiesce with `Purpose::close`, say goodbye, shut down.
    void refuse_outside_sends() noexcept;
    void say_goodbye();
    [[nodiscard]] bool goodbyes_done() const noexcept { return farewell_.done(); }
    void shut_down();

    /// Whether anything that was accepted has yet to leave this worker.
    [[nodiscard]] bool has_undelivered() const noexcept { return !outbox_.empty() || !large_sends_.empty(); }
    [[nodiscard]] bool has_unsent() const noexcept {
        return outbox_.has_unsent() || control_.has_unsent() || large_sends_.has_unsent() ||
               large_receives_.has_unsent();
    }
    [[nodiscard]] bool is_shut_down() const noexcept { return stage_ == Stage::shut_down; }

    [[nodiscard]] Statistics statistics();
    [[nodiscard]] CursorTable& cursors() noexcept { return outbox_.cursors(); }
    [[nodiscard]] PeerTable& peers() noexcept { return context_.peers; }
    [[nodiscard]] Faults& faults() noexcept { return context_.faults; }
    [[nodiscard]] Handlers& handlers() noexcept { return handlers_; }
    [[nodiscard]] Callbacks& callbacks() noexcept { return callbacks_; }
    [[nodiscard]] Collective& collective() noexcept { return collective_; }

private:
    enum class Stage : std::uint8_t { open, closing, parting, shut_down };

    void on_inbound(const Inbound& frame) override;
    bool on_control(PeerState& peer, wire::Kind kind, Bytes item);
    Status send_eager(PeerState& peer, Item item, const SendOptions& options, Origin origin);
    std::size_t follow_up(Turn turn);
    std::size_t call_program();
    std::size_t bury_failed();
    std::size_t advance_collective();
    [[nodiscard]] std::optional<Totals> idle_counts() const noexcept;

    Context context_;
    Link link_;
    Control control_;
    Outbox outbox_;
    Callbacks callbacks_;
    Handlers handlers_;
    LargeSends large_sends_;
    LargeReceives large_receives_;
    Inbox inbox_;
    Collective collective_;
    Farewell farewell_;
    Stage stage_ = Stage::open;
    bool may_call_ = false;
};

}  // namespace weft::detail
