#include "engine/engine.hpp"

#include <utility>

namespace weft::detail {

Engine::Engine(Transport& transport, const Limits& limits, const JobLayout& job, Log log)
    : transport_(transport),
      limits_(limits),
      peers_(job, transport, limits_, errors_),
      groups_(peers_.self(), peers_.size()),
      backlog_(limits_),
      callbacks_(lock_, backlog_, errors_),
      devices_(limits_.staging_bytes, limits_.transport.may_start_thread),
      ops_(backlog_, callbacks_, errors_, devices_),
      channel_(transport, limits_, peers_, ops_, backlog_, errors_, table_, statistics_, log),
      rendezvous_(table_, transport, limits_, peers_, ops_, channel_.control, statistics_, log),
      flushes_(ops_, channel_),
      timed_sends_(ops_, channel_.link, backlog_),
      dynamic_peers_(transport, limits_, peers_, channel_, table_),
      modules_{{table_, lock_, transport, limits_, peers_, groups_, ops_, backlog_, errors_, channel_, rendezvous_,
                statistics_, [this](const RankMap& group) { return idle_totals(group); }}} {}

Status Engine::flush(const Post& call) {
    if (is_shut_down()) return failure(Code::closed, "cannot flush: the runtime is closed");
    return flushes_.post(call);
}

std::size_t Engine::finish_turn(Turn turn) {
    std::size_t events = clean_up_failed();
    if (turn.may_call) {
        events += channel_.inbox.drain();
        events += callbacks_.run();
    } else {
        events += channel_.inbox.advance_held();
    }
    is_ending_turn_ = !turn.is_nested;
    events += push(turn.ends_burst);
    is_ending_turn_ = false;
    channel_.liveness.review_gone();
    return events;
}

// Control records go last, since the frames before them carry acknowledgements for free.
std::size_t Engine::push(bool ends_burst) {
    const auto push_frames = [&] { ends_burst ? channel_.outbox.push() : channel_.outbox.push_oldest(time()); };
    const std::uint64_t before = channel_.outbox.frames_sent() + ops_.ended();
    push_frames();
    if (ops_.has_ready() || ops_.has_retrying()) {
        ops_.resume_retrying();
        ops_.resume_ready();
        push_frames();
    }
    channel_.control.push();

    // What these operations wait for may be that the frames above have left. If they post more, they need another turn.
    std::uint64_t frames_for_watchers = 0;
    if (ops_.has_watching()) {
        ops_.resume_watching();
        const std::uint64_t frames_before = statistics_.frames_sent;
        channel_.control.push();
        frames_for_watchers = statistics_.frames_sent - frames_before;
    }
    if (backlog_.take_relieved()) channel_.inbox.retry_stalled();
    if (channel_.control.take_relieved()) channel_.inbox.retry_stalled();
    return channel_.outbox.frames_sent() + ops_.ended() - before + frames_for_watchers;
}

// A tagged message that waits for its receive, and a collective that waits for its members, do not count as work.
// Neither does anything with a peer outside the group, which need never end.
std::optional<Totals> Engine::idle_totals(const RankMap& group) {
    if (!is_ending_turn_ || (group.id == 0 ? ops_.keeps_job_busy() : ops_.has_ready()) || !callbacks_.empty() ||
        channel_.link.has_loopback())
        return std::nullopt;
    Totals totals{};
    bool is_idle = true;
    peers_.for_each_used([&](const PeerState& peer) {
        if (!group.index_of(peer.index)) return;
        is_idle = is_idle && !has_frames_waiting(peer) && peer.ops_in(Scope::quiesce) == 0;
        totals[0] += peer.out.sent + peer.control.counted_sent;
        totals[1] += peer.in.received + peer.control.counted_received;
    });
    return is_idle ? std::optional(totals) : std::nullopt;
}

std::size_t Engine::clean_up_failed() {
    std::size_t count = 0;
    for (auto& failed = peers_.newly_failed(); !failed.empty(); ++count) {
        PeerState& peer = failed.pop_front();
        // Once the job is quiescent nothing can be lost, and a peer may hang up before its last frame has been read.
        const bool is_error = !peer.is_dynamic() && !peer.shutdown.heard && peers_.stage < Stage::shutdown_handshake;
        if (is_error) errors_.report(peer.failure);
        for_each_module(table_, [&](Module& module) { module.on_peer_failure(peer, is_error); });
        if (peer.is_dynamic()) dynamic_peers_.on_cleaned_up(peer);
    }
    if (count != 0 || ops_.has_orphans()) ops_.end_orphans();
    return count;
}

void Engine::tick() {
    channel_.liveness.check_silence(time());
    if (cannot_quiesce()) channel_.shutdown.on_tick();
    for_each_module(table_, [](Module& module) { module.on_tick(); });
}

bool Engine::needs_tick() const {
    bool is_needed = channel_.liveness.has_silence_limit() || cannot_quiesce();
    for_each_module(table_, [&](const Module& module) { is_needed = is_needed || module.needs_tick(); });
    return is_needed;
}

Explanation Engine::explain() {
    Explanation explanation(time());
    ops_.explain(explanation);
    for_each_module(table_, [&](Module& module) { module.explain(explanation); });
    return explanation;
}

Statistics Engine::statistics() {
    channel_.outbox.close_cursors();
    Statistics statistics = statistics_;
    statistics.buffers_cycled = transport_.buffers_cycled();
    statistics.backlog_bytes = backlog_.used();
    statistics.buffer_bytes = limits_.buffer_bytes();
    return statistics;
}

GroupId Engine::free_group_id() {
    for (std::uint64_t tries = 0; tries < Groups::most; ++tries) {
        if (const GroupId id = groups_.next_id(); !modules_.coll.has_group(id)) return id;
    }
    return 0;
}

void Engine::add_group(const std::shared_ptr<const RankMap>& members) {
    groups_.add(members);
    for_each_module(table_, [&](Module& module) { module.on_group_added(members); });
}

void Engine::on_shrunk(const RankMap& from, const RankMap& to) {
    clean_up_failed();
    for_each_module(table_, [&](Module& module) { module.on_group_shrunk(from, to); });
    for (std::uint32_t index = 0; index < from.size; ++index) {
        if (to.index_of(from.member(index))) continue;
        const Status& failure = peers_.at(from.member(index)).failure;
        errors_.drop_caused_by(failure);
        channel_.drop_loss(failure);
        rendezvous_.unmap_memory_of(from.member(index));
    }
}

void Engine::begin_phase(Groups::Phase last) noexcept {
    std::erase(groups_.ending_phases, last);
    if (*last.is_over) channel_.inbox.retry_stalled();
}

void Engine::remove_group(GroupId group) {
    groups_.remove(group);
    for_each_module(table_, [&](Module& module) { module.on_group_removed(group); });
    channel_.inbox.retry_stalled();
}

void Engine::wake_groups() {
    groups_.wake();
    channel_.inbox.retry_stalled();
}

void Engine::begin_closing() {
    channel_.outbox.close_cursors();
    if (peers_.stage != Stage::open) return;
    peers_.stage = Stage::closing;
    for_each_module(table_, [](Module& module) { module.on_closing(); });
}

void Engine::begin_waiting_for_survivors() {
    modules_.coll.abandon_groups();
    channel_.shutdown.begin_waiting_for_survivors();
}

void Engine::begin_shutdown_handshake() {
    if (std::exchange(peers_.stage, Stage::shutdown_handshake) == Stage::closing) channel_.shutdown.begin_handshake();
}

void Engine::shut_down() {
    peers_.stage = Stage::shut_down;
    channel_.outbox.close_cursors();
    transport_.shut_down();
    ops_.end_all(failure(Code::cancelled, "the runtime was shut down before the operation had ended"));
    for_each_module(table_, [](Module& module) { module.after_shut_down(); });
}

}  // namespace weft::detail
