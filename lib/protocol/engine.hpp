#pragma once

#include "protocol/calls.hpp"
#include "protocol/collectives.hpp"
#include "protocol/errands.hpp"
#include "protocol/farewell.hpp"
#include "protocol/handlers.hpp"
#include "protocol/inbox.hpp"
#include "protocol/large_receives.hpp"
#include "protocol/large_sends.hpp"
#include "protocol/link.hpp"
#include "protocol/liveness.hpp"
#include "protocol/one_sided.hpp"
#include "protocol/outsiders.hpp"
#include "protocol/tag_receives.hpp"
#include "protocol/tag_sends.hpp"
#include "protocol/timed_sends.hpp"
#include "protocol/toolkit.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>

namespace weft::detail {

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
class Engine final : private Link::Receiver, private Inbox::Server {
public:
    /// The transport must outlive the engine, and be shut down before it is destroyed.
    Engine(Transport& transport, const Limits& limits, PeerTable peers, Log log);

    Status send(const Roster& group, Peer destination, HandlerId handler, Parts parts, const SendOptions& options,
                Origin origin);
    Status send(const Roster& group, Peer destination, Tag tag, Bytes payload, const SendOptions& options,
                Origin origin);

    /// The short way for a message with no options that begins a burst. If false, nothing has been done.
    bool send_first(const Roster& group, Peer destination, HandlerId handler, Bytes payload) {
        PeerState* const peer = context_.find_member(group, destination);
        if (peer == nullptr || !is_open() || peer->failed() || peer->openness != Openness::open ||
            !outbox_.post_first(*peer, subject_of(group.id, handler), payload)) {
            return false;
        }
        ++context_.statistics.messages_sent;
        context_.statistics.bytes_sent += payload.size();
        return true;
    }

    /// Returns how many things happened. Receives come first: they return the credit that sends need. It is inline
    /// because a poll is often a system call, after which every return is mispredicted.
    std::size_t progress(Turn turn) {
        may_call_ = turn.may_call;
        if (turn.ends_burst) outbox_.end_burst();
        const std::size_t events = link_.poll();
        const bool settled = !collectives_.running() && rest(turn.may_call) == Rest::sleep;
        const std::size_t more = settled && (events == 0 || !waits_for_events()) ? 0 : follow_up();
        if (turn.ends_burst) outbox_.end_burst();
        return events + more;
    }

    /// Returns how many frames of messages left, each of which may have made room for a send.
    std::size_t push();
    void end_burst() noexcept { outbox_.end_burst(); }

    [[nodiscard]] Rest rest(bool may_call) const noexcept {
        const bool calls_wait = inbox_.has_ready() || large_receives_.has_deliveries() || !callbacks_.empty();
        if (link_.has_own_frames() || !context_.newly_failed.empty() || regions_.has_closes_to_end() ||
            context_.relieved || (may_call && calls_wait) || flush_can_go_on()) {
            return Rest::none;
        }
        return has_unsent() ? Rest::nap : Rest::sleep;
    }

    /// It must outlive the engine.
    void observe(Observer& observer) noexcept { context_.observer = &observer; }

    /// The engine reads no clock, and is told the time.
    void set_time(Time now) noexcept { context_.now = now; }
    [[nodiscard]] Time time() const noexcept { return context_.now; }
    /// Ends the operations whose time has run out, and returns how many.
    std::size_t expire();
    bool cancel(const Request& request);
    [[nodiscard]] OperationId name_dial(std::uint64_t id) const noexcept {
        return {&context_, id, static_cast<std::uint8_t>(OperationKind::dial)};
    }

    /// There is evidence that this worker of the job is no more.
    void note_departure(PeerIndex peer, std::string_view cause) {
        liveness_.note_departure(context_.peers.at(peer), cause);
    }
    void check_silence() { liveness_.check_silence(); }
    void check_refusals() { liveness_.check_refusals(); }
    [[nodiscard]] bool has_silence_limit() const noexcept { return context_.limits.silence_limit != Time(); }
    [[nodiscard]] Reasons explain();

    /// Returns the flush's number.
    std::uint64_t begin_flush();
    Status flush_status(std::uint64_t flush);

    /// The first number from `least` on that gives a group an id which is free here. Empty if there is none.
    [[nodiscard]] std::optional<std::uint64_t> free_group_number(std::uint64_t least) const noexcept;
    void add_group(const std::shared_ptr<const Roster>& roster);
    void remove_group(GroupId group);

    /// Lets in the messages of the groups that the program has been given.
    void wake_groups();

    /// Closing, in this order: refuse sends, quiesce with `Purpose::close`, say goodbye, shut down.
    void refuse_outside_sends();
    void say_goodbye();
    [[nodiscard]] bool goodbyes_done() const noexcept { return farewell_.done(); }
    void shut_down();

    /// Whether anything that was accepted has yet to leave this worker.
    [[nodiscard]] bool has_undelivered() const noexcept { return !outbox_.empty() || !context_.ledger.empty(); }
    [[nodiscard]] bool has_unsent() const noexcept {
        return outbox_.has_unsent() || control_.has_unsent() || offers_.has_unsent() || mover_.has_unsent() ||
               errands_.has_unsent() || tag_sends_.has_unsent() || tag_receives_.budget().has_unsent();
    }
    [[nodiscard]] bool is_open() const noexcept { return context_.stage == Stage::open; }
    [[nodiscard]] bool is_shut_down() const noexcept { return context_.stage == Stage::shut_down; }

    [[nodiscard]] Statistics statistics();
    [[nodiscard]] CursorTable& cursors() noexcept { return outbox_.cursors(); }
    [[nodiscard]] PeerTable& peers() noexcept { return context_.peers; }
    [[nodiscard]] Deadlines& deadlines() noexcept { return context_.deadlines; }
    [[nodiscard]] Groups& groups() noexcept { return context_.groups; }
    [[nodiscard]] Faults& faults() noexcept { return context_.faults; }
    [[nodiscard]] Handlers& handlers() noexcept { return handlers_; }
    [[nodiscard]] Callbacks& callbacks() noexcept { return callbacks_; }
    [[nodiscard]] Calls& calls() noexcept { return calls_; }
    [[nodiscard]] TagSends& tag_sends() noexcept { return tag_sends_; }
    [[nodiscard]] TagReceives& tag_receives() noexcept { return tag_receives_; }
    [[nodiscard]] Regions& regions() noexcept { return regions_; }
    [[nodiscard]] OneSided& one_sided() noexcept { return one_sided_; }
    [[nodiscard]] Collectives& collectives() noexcept { return collectives_; }
    [[nodiscard]] Outsiders& outsiders() noexcept { return outsiders_; }

private:
    /// Whether there is work that cannot go on until something arrives or ends.
    [[nodiscard]] bool waits_for_events() const noexcept {
        return !mover_.empty() || errands_.has_unfenced() || flush_waits_ || link_.has_withheld() ||
               handlers_.has_turn_to_end() || !timed_sends_.empty();
    }

    [[nodiscard]] bool flush_can_go_on() const noexcept { return flush_waits_ && context_.ledger.flushed(); }

    void on_inbound(const Inbound& frame) override;
    void on_departure(PeerIndex peer, std::string_view cause) override { note_departure(peer, cause); }
    void on_timed_frame(std::uint64_t timed_send, const SendTimestamps& stamps, const Status& status) override {
        timed_sends_.on_frame_end(timed_send, stamps, status);
    }
    bool serve(PeerState& peer, const wire::Record& record) override;
    void on_control_frame(const Inbound& frame);
    bool on_control(PeerState& peer, const wire::Record& record);
    Status send_message(const Roster& group, Peer destination, HandlerId handler, Parts parts,
                        const SendOptions& options, Origin origin);
    bool send_eager(PeerState& peer, Item item, const SendOptions& options, Origin origin);
    bool give_up(const OperationId& operation, Code why);
    std::size_t follow_up();
    std::size_t call_program();
    std::size_t bury_failed();
    void end_operations(PeerState* peer, const Status& status);
    std::size_t advance_collectives();
    [[nodiscard]] std::optional<Totals> idle_totals() noexcept;
    [[nodiscard]] std::optional<Totals> idle_totals_of_members() noexcept;

    Context context_;
    Link link_;
    Control control_;
    Outbox outbox_;
    Callbacks callbacks_;
    Offers offers_;
    Mover mover_;
    Regions regions_;
    Toolkit kit_;

    Handlers handlers_;
    LargeSends large_sends_;
    LargeReceives large_receives_;
    Inbox inbox_;
    Calls calls_;
    TagSends tag_sends_;
    TagReceives tag_receives_;
    TimedSends timed_sends_;
    Errands errands_;
    OneSided one_sided_;
    Collectives collectives_;
    Farewell farewell_;
    Liveness liveness_;
    Outsiders outsiders_;

    std::uint64_t flushes_begun_ = 0;
    std::uint64_t flushes_done_ = 0;
    std::uint64_t counted_records_ = 0;  // that have arrived
    bool may_call_ = false;
    bool flush_waits_ = false;  // for operations to post their last records
};

}  // namespace weft::detail
