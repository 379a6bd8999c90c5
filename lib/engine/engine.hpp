#pragma once

#include "engine/channel/channel.hpp"
#include "engine/channel/dynamic_peers.hpp"
#include "engine/channel/flush.hpp"
#include "engine/channel/timed_sends.hpp"
#include "engine/core/ops.hpp"
#include "engine/modules.hpp"
#include "engine/rendezvous/rendezvous.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>

namespace weft::detail {

/// What a turn may do besides moving data.
struct Turn {
    bool may_call = true;     // run handlers and callbacks
    bool ends_burst = true;   // let the next message to each peer leave at once
    bool is_endless = false;  // it is part of a wait that has no timeout
    bool is_nested = false;   // in another turn, which is running the program's code
};

/// What a worker may do after a turn that has found nothing.
enum class Idle : std::uint8_t {
    poll,   // there is work
    nap,    // something must be tried again, and no event will say when
    sleep,  // until the transport has an event
};

/// One worker's protocol. It owns the parts, connects them, and gives each its share of a turn.
///
/// It never blocks, and has no thread or clock. Any thread that holds `lock()` may give it a turn, and a turn without
/// `may_call` runs none of the program's code. It lets go of the lock while that code runs, however long that takes.
class Engine {
public:
    /// The transport must outlive the engine, and `shut_down` must be called before the engine is destroyed.
    Engine(Transport& transport, const Limits& limits, const JobLayout& job, Log log);

    // Posting --------------------------------------------------------------------------------------------------------

    /// Checks the destination and the completion, and then calls `post(peer)`.
    template <class PostTo>
    Status post_to(const RankMap& group, Peer destination, const Post& call, PostTo post) {
        PeerState* const peer = peers_.find(group, destination);
        if (Status status = peers_.check_post(peer, destination, call.origin); !status.done()) return status;
        if (Notifier::wanted(call.completion)) {
            if (Status status = Notifier::check(call.completion); !status.done()) return status;
        }
        return post(*peer);
    }

    /// The same for a send, which may ask for its timestamps. It calls `send(peer, call)`.
    template <class Send>
    Status send_to(const RankMap& group, Peer destination, std::size_t size, SendTimestamps* timestamps,
                   const Post& call, Send send) {
        return post_to(group, destination, call, [&](PeerState& peer) {
            if (timestamps == nullptr) [[likely]] {
                return send(peer, call);
            }
            return timed_sends_.post(peer, size, *timestamps, call,
                                     [&](const Post& inner) { return send(peer, inner); });
        });
    }

    /// The fast path for a small active message with no options. If it returns false, the message has not been sent.
    [[gnu::always_inline]] bool send_plain(const RankMap& group, Peer destination, HandlerId handler, Bytes payload) {
        PeerState* const peer = peers_.find(group, destination);
        return peers_.is_open(peer) && modules_.am.sends.post_plain(*peer, group, handler, payload);
    }

    /// The same for a small tagged message, which then has ended.
    [[gnu::always_inline]] bool send_short(const RankMap& group, Peer destination, Tag tag, Bytes payload) {
        PeerState* const peer = peers_.find(group, destination);
        return peers_.is_open(peer) && !modules_.agree.is_revoked(group.id) &&
               modules_.tag.sends.post_short(*peer, group.id_at(peer->index), tag, payload);
    }

    Status flush(const Post& call);
    /// Whether a flush would have nothing to wait for, and no loss to report.
    [[nodiscard]] bool is_flushed() noexcept { return !is_shut_down() && flushes_.is_flushed(); }

    // Progress -------------------------------------------------------------------------------------------------------

    /// One turn. Returns how many things happened. Receives come first, since they bring the credit that sends need.
    /// It is inline because a poll is often a system call, after which every return is mispredicted.
    [[gnu::always_inline]] std::size_t progress(Turn turn) {
        peers_.presence = turn.is_endless ? Presence::waiting : Presence::polling;
        if (!turn.may_call) peers_.presence = Presence::absent;
        if (turn.ends_burst) channel_.outbox.end_burst();
        std::size_t events = channel_.poll(turn.ends_burst);
        if (!is_quiet(turn.may_call)) events += finish_turn(turn);
        if (turn.ends_burst) channel_.outbox.end_burst();
        if (turn.is_nested) peers_.presence = Presence::polling;  // for the rest of the outer turn
        return events;
    }

    /// The sending half of a turn. It runs none of the program's code, and returns how many things happened.
    std::size_t push(bool ends_burst = true);
    void end_burst() noexcept { channel_.outbox.end_burst(); }

    [[nodiscard, gnu::always_inline]] Idle idle(bool may_call) const noexcept {
        if (channel_.link.has_loopback() || peers_.has_newly_failed() || ops_.has_ready() || backlog_.is_relieved() ||
            channel_.control.is_relieved() || (may_call ? has_calls() : channel_.inbox.can_advance_held())) {
            return Idle::poll;
        }
        return has_unsent() ? Idle::nap : Idle::sleep;
    }

    /// Whether handlers or callbacks are waiting to run.
    [[nodiscard, gnu::always_inline]] bool has_calls() const noexcept {
        return channel_.inbox.can_drain() || !callbacks_.empty();
    }
    /// Whether a turn would have nothing to do but to poll the transport.
    [[nodiscard, gnu::always_inline]] bool is_quiet(bool may_call = true) const noexcept {
        return idle(may_call) == Idle::sleep && !ops_.has_watching() && !channel_.link.has_throttled();
    }
    [[nodiscard]] bool has_unsent() const noexcept {
        return channel_.outbox.has_unsent() || channel_.control.has_unsent() || ops_.has_retrying();
    }
    /// Whether anything that was accepted has yet to leave this worker.
    [[nodiscard]] bool has_undelivered() const noexcept { return !channel_.outbox.empty() || ops_.has_any_to_flush(); }

    // Time -----------------------------------------------------------------------------------------------------------

    /// The engine reads no clock, and is told the time.
    void set_time(Time now) noexcept { channel_.now = now; }
    [[nodiscard]] Time time() const noexcept { return channel_.now; }
    /// Call about ten times a second, or at least whenever `needs_tick()`.
    void tick();
    [[nodiscard]] bool needs_tick() const;
    std::vector<PeerIndex> check_refusals() { return channel_.liveness.check_refusals(time(), statistics_.retries); }

    /// Each must outlive the engine.
    void set_stamper(Stamper& stamper) noexcept { channel_.link.stamper = &stamper; }
    void set_observer(Observer& observer) noexcept { channel_.link.observer = &observer; }

    [[nodiscard]] Explanation explain();
    [[nodiscard]] Statistics statistics();
    /// The frames and RMA operations that have ever been posted.
    [[nodiscard]] std::uint64_t posts() const noexcept {
        return statistics_.frames_sent + statistics_.reads + statistics_.writes;
    }

    /// The operations that have ever been posted of the kinds by which a program can poll other workers.
    [[nodiscard]] std::uint64_t polling_operations() const noexcept {
        return statistics_.gets + statistics_.atomics + statistics_.collectives;
    }

    // Groups ---------------------------------------------------------------------------------------------------------

    /// 0 if there is none.
    [[nodiscard]] GroupId free_group_id();
    void add_group(const std::shared_ptr<const RankMap>& members);
    void remove_group(GroupId group);
    /// Lets in the messages of the groups that the program has been given.
    void wake_groups();
    /// The program has been given a group of the survivors, and so knows of the failures.
    void on_shrunk(const RankMap& from, const RankMap& to);
    /// Takes an entry out of `Groups::ending_phases`.
    void begin_phase(Groups::Phase last) noexcept;

    // Closing, in this order, with a collective of the kind `close` after the first step ----------------------------

    void begin_closing();
    /// These two take the place of that collective if it fails because the job has lost a rank.
    void begin_waiting_for_survivors();
    [[nodiscard]] bool survivors_are_closing() { return channel_.shutdown.survivors_are_closing(); }
    void begin_shutdown_handshake();
    [[nodiscard]] bool shutdown_handshake_is_done() const noexcept { return channel_.shutdown.handshake_is_done(); }
    void shut_down();

    [[nodiscard]] bool is_open() const noexcept { return peers_.stage == Stage::open; }
    [[nodiscard]] bool is_shut_down() const noexcept { return peers_.stage == Stage::shut_down; }

    // The parts that the layers above use directly -------------------------------------------------------------------

    [[nodiscard]] BiasedLock& lock() noexcept { return lock_; }
    [[nodiscard]] const BiasedLock& lock() const noexcept { return lock_; }
    [[nodiscard]] Modules& modules() noexcept { return modules_; }
    [[nodiscard]] Devices& devices() noexcept { return devices_; }
    [[nodiscard]] Ops& ops() noexcept { return ops_; }
    [[nodiscard]] PeerTable& peers() noexcept { return peers_; }
    [[nodiscard]] DynamicPeers& dynamic_peers() noexcept { return dynamic_peers_; }
    [[nodiscard]] Groups& groups() noexcept { return groups_; }
    [[nodiscard]] ErrorQueue& errors() noexcept { return errors_; }
    [[nodiscard]] Callbacks& callbacks() noexcept { return callbacks_; }
    [[nodiscard]] Liveness& liveness() noexcept { return channel_.liveness; }
    [[nodiscard]] Backlog& backlog() noexcept { return backlog_; }
    [[nodiscard]] Outbox& outbox() noexcept { return channel_.outbox; }
    [[nodiscard]] CursorTable cursors() noexcept { return channel_.outbox.cursors(); }

private:
    std::size_t finish_turn(Turn turn);
    std::size_t clean_up_failed();
    [[nodiscard]] bool cannot_quiesce() const {
        return peers_.stage < Stage::shutdown_handshake && modules_.coll.survivors().is_broken();
    }
    std::optional<Totals> idle_totals(const RankMap& group);

    BiasedLock lock_;
    Transport& transport_;
    Limits limits_;
    Statistics statistics_;
    ErrorQueue errors_;
    PeerTable peers_;
    Groups groups_;
    Backlog backlog_;
    Callbacks callbacks_;
    Devices devices_;
    Ops ops_;
    ModuleTable table_{};
    Channel channel_;
    Rendezvous rendezvous_;
    Flushes flushes_;
    TimedSends timed_sends_;
    DynamicPeers dynamic_peers_;
    Modules modules_;
    bool is_ending_turn_ = false;  // and so no handler is running, which could still send
};

}  // namespace weft::detail
