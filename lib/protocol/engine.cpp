#include "protocol/engine.hpp"

#include <utility>

namespace weft::detail {

Engine::Engine(Transport& transport, const Limits& limits, PeerTable peers, Log log)
    : context_(transport, limits, std::move(peers), log),
      link_(context_, *this),
      control_(context_, link_),
      outbox_(context_, link_, control_),
      callbacks_(context_),
      offers_(context_, link_),
      mover_(context_, control_),
      regions_(context_, control_, callbacks_, offers_),
      kit_{context_, control_, outbox_, callbacks_, offers_, mover_, regions_},
      handlers_(context_, control_),
      large_sends_(kit_),
      large_receives_(kit_, handlers_),
      inbox_(context_, control_, handlers_, large_receives_, *this),
      calls_(kit_),
      tag_sends_(kit_),
      tag_receives_(kit_),
      timed_sends_(kit_),
      errands_(kit_),
      one_sided_(kit_, errands_),
      collectives_(kit_),
      farewell_(context_, control_),
      liveness_(context_, link_, control_),
      outsiders_(kit_, inbox_, errands_, tag_receives_) {}

Status Engine::send(const Roster& group, Peer destination, HandlerId handler, Parts parts, const SendOptions& options,
                    Origin origin) {
    if (options.timestamps == nullptr) [[likely]] {
        return send_message(group, destination, handler, parts, options, origin);
    }
    return timed_sends_.post(group, destination, options, origin, [&](const SendOptions& ordinary) {
        return send_message(group, destination, handler, parts, ordinary, origin);
    });
}

Status Engine::send(const Roster& group, Peer destination, Tag tag, Bytes payload, const SendOptions& options,
                    Origin origin) {
    const auto post = [&](const SendOptions& ordinary) {
        return tag_sends_.post(group, destination, tag, payload, ordinary, origin);
    };
    return options.timestamps == nullptr ? post(options) : timed_sends_.post(group, destination, options, origin, post);
}

Status Engine::send_message(const Roster& group, Peer destination, HandlerId handler, Parts parts,
                            const SendOptions& options, Origin origin) {
    PeerState* const peer = context_.find_member(group, destination);
    if (Status status = kit_.check_post(peer, destination, options.completion, origin); !status.done()) return status;
    for (const Bytes part : options.region != nullptr ? parts : Parts()) {
        if (Status status = regions_.check(options.region, part); !status.done()) return status;
    }

    const Item item{.subject = subject_of(group.id, handler), .parts = parts, .size = total_size(parts)};
    Status status;
    if (!options.buffers.empty()) {
        status = large_sends_.post_bundle(*peer, item, options, origin);
    } else if (item.size > wire::eager_limit(peer->body_limit)) {
        status = large_sends_.post(*peer, item, options, origin);
    } else if (!send_eager(*peer, item, options, origin)) {
        status = Code::retry;
    }
    if (status.accepted()) {
        ++context_.statistics.messages_sent;
        context_.statistics.bytes_sent += item.size;
    }
    return status;
}

bool Engine::send_eager(PeerState& peer, Item item, const SendOptions& options, Origin origin) {
    const wire::Immediate immediate = wire::Immediate::from(options.immediate);
    if (options.immediate) item = Item::of(wire::Kind::immediate, item.subject, immediate, item.parts);
    return kit_.post_and_end(peer, item, options.completion, origin);
}

std::size_t Engine::follow_up() {
    std::size_t events = bury_failed();
    events += timed_sends_.advance();
    events += advance_collectives();
    events += regions_.end_closes();
    if (may_call_) events += call_program();
    events += push();
    events += advance_collectives();
    liveness_.review_departures();
    return events;
}

std::size_t Engine::call_program() {
    const std::size_t delivered = large_receives_.deliver();
    if (delivered != 0) inbox_.resume_stalled();
    const std::size_t drained = inbox_.drain();
    // Offers may have queued behind one that was then refused.
    if (drained != 0 && large_receives_.empty()) inbox_.resume_stalled();
    const std::size_t called = callbacks_.run();
    handlers_.end_turn();
    return delivered + drained + called;
}

// Control goes last, since the frames before it carry receipts for free.
std::size_t Engine::push() {
    const std::uint64_t before = outbox_.frames_sent();
    mover_.push();
    if (errands_.has_unsent() || tag_sends_.has_unsent()) outbox_.push();  // they wait for the backlog to shrink
    errands_.push();
    tag_sends_.push();
    if (flush_can_go_on()) {
        flush_waits_ = false;
        errands_.fence_all();
        outbox_.begin_flush();
    }
    outbox_.push();
    offers_.push();
    tag_receives_.budget().push();
    control_.push();
    if (std::exchange(context_.relieved, false)) inbox_.resume_stalled();
    return outbox_.frames_sent() - before;
}

std::size_t Engine::advance_collectives() {
    const std::size_t changed = collectives_.running() ? collectives_.advance(idle_totals()) : 0;
    if (changed != 0) control_.push();
    return changed;
}

// A tagged message that waits for its receive, and a collective that waits for its members, do not count as work.
std::optional<Totals> Engine::idle_totals() noexcept {
    if (link_.has_own_frames() || !callbacks_.empty() || regions_.has_closes_to_end() || collectives_.busy()) {
        return std::nullopt;
    }
    if (context_.peers.has_seats()) return idle_totals_of_members();
    const bool sending = has_undelivered() || errands_.has_unfenced() || !calls_.empty();
    const bool receiving = !inbox_.empty() || !large_receives_.empty() || !mover_.empty();
    if (sending || receiving) return std::nullopt;
    return Totals{outbox_.frames_sent() + control_.counted_records(), inbox_.frames_handled() + counted_records_};
}

// The same, without the work of connections, which need never end. It has to walk the peers.
std::optional<Totals> Engine::idle_totals_of_members() noexcept {
    std::uint64_t sent = control_.counted_records();
    std::uint64_t handled = counted_records_;
    bool idle = true;
    context_.peers.for_each_used([&](const PeerState& peer) {
        if (peer.id.is_connection()) return;
        idle = idle && !outsiders_.has_work(peer);
        sent += peer.send_credit.frames_sent();
        handled += peer.receive_credit.received();
    });
    return idle ? std::optional(Totals{sent, handled}) : std::nullopt;
}

void Engine::on_inbound(const Inbound& frame) {
    outbox_.resume(frame.peer);
    if (frame.lane == wire::Lane::messages) [[likely]] {
        inbox_.accept(frame, may_call_);
    } else {
        on_control_frame(frame);
    }
}

[[gnu::noinline]] void Engine::on_control_frame(const Inbound& frame) {
    if (frame.lane != wire::Lane::control) {
        context_.malformed(frame.peer, "there is no lane ", static_cast<int>(frame.lane));
        return;
    }
    for (Bytes records = frame.body; !records.empty();) {
        const std::optional<wire::Record> record = wire::take_record(records);
        if (!record || !on_control(frame.peer, *record)) {
            context_.malformed(frame.peer, "a control record is of an unknown kind, or of the wrong size");
            if (!record) return;
        }
    }
}

bool Engine::serve(PeerState& peer, const wire::Record& record) {
    return record.header.kind <= wire::Kind::withdraw ? tag_receives_.serve(peer, record)
                                                      : regions_.serve(peer, record);
}

bool Engine::on_control(PeerState& peer, const wire::Record& record) {
    Bytes item = record.first_item();
    const bool lost = (record.header.subject & wire::Mark::lost) != 0;
    const bool member = !peer.id.is_connection();
    if (member && (record.header.subject & wire::Mark::counted) != 0) ++counted_records_;
    const auto pass = [&]<class Part, class Body, class... More>(
                          Part& part, void (Part::*method)(PeerState&, const Body&, More...), More... more) {
        const std::optional<Body> body = wire::take_all<Body>(item);
        if (body) (part.*method)(peer, *body, more...);
        return body.has_value();
    };
    const auto pass_with_data = [&]<class Part, class Head, class... More>(
                                    Part& part, void (Part::*method)(PeerState&, const Head&, Bytes, More...),
                                    More... more) {
        const std::optional<Head> head = wire::take<Head>(item);
        if (head) (part.*method)(peer, *head, item, more...);
        return head.has_value();
    };
    switch (record.header.kind) {
        case wire::Kind::want: return pass(inbox_, &Inbox::on_want);
        case wire::Kind::confirm: return pass(inbox_, &Inbox::on_confirm);
        case wire::Kind::pull: return pass(offers_, &Offers::on_pull);
        case wire::Kind::chunk: return pass_with_data(mover_, &Mover::on_chunk, record.header.subject);
        case wire::Kind::finished: return pass(offers_, &Offers::on_finished);
        case wire::Kind::reply: return pass_with_data(calls_, &Calls::on_reply);
        case wire::Kind::tag_want: return pass(tag_receives_.budget(), &TagBudget::on_want);
        case wire::Kind::tag_grant: return pass(tag_sends_, &TagSends::on_grant);
        case wire::Kind::attached: return pass(errands_, &Errands::on_attached);
        case wire::Kind::revoke: return pass(errands_, &Errands::on_revoke);
        case wire::Kind::answer: return pass(errands_, &Errands::on_answer, lost);
        case wire::Kind::parcel: return member && collectives_.on_parcel(peer, item, false, lost);
        case wire::Kind::parcel_offer: return member && collectives_.on_parcel(peer, item, true, lost);
        case wire::Kind::goodbye: farewell_.on_goodbye(peer); return true;
        case wire::Kind::greeting:
            if (liveness_.on_greeting(peer, record.header.subject)) return true;
            if (!member) outsiders_.on_greeting(peer);
            return !member;
        default: return false;
    }
}

std::size_t Engine::bury_failed() {
    std::size_t count = 0;
    context_.newly_failed.drain([&](PeerState& peer) {
        if (peer.id.is_connection()) {
            outsiders_.note_burial(peer);
        } else if (!peer.farewell.heard && context_.stage < Stage::parting) {
            // Once the job is quiet nothing can be lost, and a peer may hang up before its goodbye has been read.
            context_.faults.report(peer.failure);
            collectives_.abandon(&peer, peer.failure);
        }
        if (!peer.outside.has_everything) context_.transport.abandon_peer(peer.index);
        farewell_.on_goodbye(peer);
        control_.abandon(peer);
        outbox_.abandon(peer);
        link_.abandon(peer);
        end_operations(&peer, peer.failure);
        regions_.abandon(peer);
        inbox_.abandon(peer);
        inbox_.resume_stalled();
        ++count;
    });
    return count;
}

// Those with one peer, or with all if it is null. Transfers go first, since the operations wait for theirs.
void Engine::end_operations(PeerState* peer, const Status& status) {
    mover_.abandon(peer, status);
    offers_.abandon(peer, status);
    errands_.abandon(peer, status);
    calls_.abandon(peer, status);
    tag_sends_.abandon(peer);
    tag_receives_.abandon(peer, status);
    timed_sends_.abandon(peer, status);
}

// A flush covers the earlier ones, which other threads may be waiting for.
std::uint64_t Engine::begin_flush() {
    if (!flush_waits_ && outbox_.flush_status().done()) flushes_done_ = flushes_begun_;
    context_.ledger.begin_flush();
    flush_waits_ = true;
    if (!is_shut_down()) push();
    return ++flushes_begun_;
}

Status Engine::flush_status(std::uint64_t flush) {
    if (Status loss = outbox_.take_loss(); loss.failed()) return loss;
    if (flush <= flushes_done_) return {};
    return flush_waits_ ? Code::pending : outbox_.flush_status();
}

std::optional<std::uint64_t> Engine::free_group_number(std::uint64_t least) const noexcept {
    for (std::uint64_t number = least; number < least + Groups::most; ++number) {
        if (!collectives_.has_group(Groups::id_at(number))) return number;
    }
    return std::nullopt;
}

void Engine::add_group(const std::shared_ptr<const Roster>& roster) {
    context_.groups.add(roster->id);
    collectives_.add_group(roster);
}

void Engine::remove_group(GroupId group) {
    context_.groups.remove(group);
    collectives_.remove_group(group);
    if (!is_shut_down()) tag_receives_.remove_group(group);
    inbox_.resume_stalled();
}

void Engine::wake_groups() {
    context_.groups.wake();
    inbox_.resume_stalled();
}

void Engine::refuse_outside_sends() {
    outbox_.settle_cursors();
    if (context_.stage != Stage::open) return;
    context_.stage = Stage::closing;
    tag_receives_.budget().open_wide();
}

void Engine::say_goodbye() {
    if (std::exchange(context_.stage, Stage::parting) != Stage::parting) farewell_.begin();
}

void Engine::shut_down() {
    context_.stage = Stage::shut_down;
    outbox_.settle_cursors();
    context_.transport.shut_down();
    const Status cancelled = failure(Code::cancelled, "the runtime was shut down before the operation had ended");
    collectives_.abandon(nullptr, cancelled);
    end_operations(nullptr, cancelled);
    collectives_.advance(std::nullopt);
    large_receives_.clear();
    regions_.close_all();
}

Statistics Engine::statistics() {
    outbox_.settle_cursors();
    Statistics statistics = context_.statistics;
    statistics.buffers_cycled = context_.transport.buffers_cycled();
    statistics.backlog_bytes = context_.backlog.used() + context_.outside_backlog.used();
    statistics.buffer_bytes = context_.limits.buffer_bytes();
    return statistics;
}

}  // namespace weft::detail
