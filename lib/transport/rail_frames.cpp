#include "transport/rail_frames.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace weft::detail {
namespace {

constexpr std::size_t small_copy = 512;
// An acknowledgement travels alone once this much is owed, where a frame counts as at least a 32nd of it. Less than
// that is acknowledged by a frame that goes back, or in answer to a ping.
constexpr std::size_t most_owed = std::size_t{256} << 10U;
constexpr std::size_t least_owed_for_frame = most_owed / 32;

// In ticks, of which there are about eleven in a second.
constexpr unsigned stall_before_ping = 5;
constexpr unsigned stall_before_pinging_all = 8;
constexpr unsigned rounds_for_verdict = 20;
constexpr unsigned silence_after_error = 330;
constexpr unsigned time_to_connect = 5;
constexpr unsigned first_ping_interval = 32;
constexpr unsigned longest_ping_interval = 1024;

}  // namespace

// With a copy of each capacity from the start, a lack of memory later only delays frames.
RailFrames::RailFrames(std::span<const std::unique_ptr<Transport>> rails, const Identity& identity)
    : rails_(rails), identity_(identity) {
    for (std::size_t size = small_copy; size / 2 < rails_[0]->info().frame_limit; size *= 2) add_copy(size);
    add_copy(small_copy);
}

std::vector<RailFrames::Copy*>& RailFrames::free_list(std::size_t size) noexcept {
    return free_[static_cast<std::size_t>(std::bit_width((size - 1) / small_copy))];
}

void RailFrames::add_copy(std::size_t size) {
    std::vector<std::byte> memory(std::bit_ceil(std::max(size, small_copy)));
    std::array<std::unique_ptr<Registration>, most_rails> registrations;
    for (std::size_t rail = 0; rail < rails_.size(); ++rail)
        registrations[rail] = rails_[rail]->register_memory(memory, Access::local);
    Copy& made = copies_.emplace_back(*this, std::move(memory));
    made.registrations = std::move(registrations);
    free_list(size).push_back(&made);
}

RailFrames::Copy* RailFrames::copy_of(PeerIndex peer, Bytes frame, Kind kind, std::uint32_t number) {
    const std::size_t size = frame.size() + sizeof(Trailer);
    std::vector<Copy*>& free = free_list(size);
    try {
        if (free.empty()) add_copy(size);
    } catch (const Error&) {
        return nullptr;
    }
    Copy& copy = *free.back();
    free.pop_back();
    std::ranges::copy(frame, copy.memory.begin());
    copy.frame = {.bytes = Bytes(copy.memory).first(size), .cq_data = {}};
    copy.peer = peer;
    copy.kind = kind;
    copy.number = number;
    copy.is_unsent = false;
    return &copy;
}

void RailFrames::release_if_unused(Copy& copy) {
    if (!copy.is_kept && !copy.is_pending) free_list(copy.memory.size()).push_back(&copy);
}

Status RailFrames::post(Copy& copy, std::size_t rail) {
    const Peer& peer = peers_[copy.peer];
    Trailer trailer{identity_.key, identity_.self, copy.kind, 0, copy.number, peer.received};
    for (std::size_t each = 0; each < rails_.size(); ++each) {
        if (peer.rails[each].is_down) trailer.rails_down |= static_cast<std::uint16_t>(1U << each);
    }
    std::memcpy(&copy.memory[copy.frame.bytes.size() - sizeof(trailer)], &trailer, sizeof(trailer));
    copy.rail = rail;
    copy.frame.registration = copy.registrations[rail].get();
    Status status = rails_[rail]->send(copy.peer, copy.frame, copy);
    copy.is_pending = status.pending();
    return status;
}

std::size_t RailFrames::first_up(const Peer& peer, std::size_t from) const noexcept {
    while (peer.rails[from].is_down) from = (from + 1) % rails_.size();
    return from;
}

Status RailFrames::send(PeerIndex index, std::size_t home, const OutgoingFrame& frame, TransportRequest& operation) {
    if (Status status = check_outgoing_frame(frame, rails_[0]->info().frame_limit - sizeof(Trailer)); !status.done())
        return status;
    Peer& peer = peers_[index];
    Copy* const made = copy_of(index, frame.bytes, Kind::frame, peer.sent);
    if (made == nullptr) return Code::retry;
    Copy& copy = *made;
    copy.frame = {copy.frame.bytes, nullptr, frame.cq_data, frame.may_inject, frame.acknowledged};
    Status status = post(copy, first_up(peer, home));
    if (status.failed() && take_down(index, copy.rail, status)) status = Code::retry;
    if (!status.accepted()) {
        peer.rails[copy.rail].has_refused = true;
        release_if_unused(copy);
        return status;
    }
    copy.operation = status.pending() ? &operation : nullptr;
    copy.is_kept = true;
    peer.unacknowledged.push_back(&copy);
    ++peer.sent;
    peer.owed = 0;
    return status;
}

bool RailFrames::signal(PeerIndex peer, std::size_t rail, Kind kind) {
    Copy* const copy = copy_of(peer, {}, kind, 0);
    if (copy == nullptr) return false;
    const bool is_gone = !post(*copy, rail).retry();
    release_if_unused(*copy);
    return is_gone;
}

void RailFrames::on_sent(Copy& copy, const Status& status) {
    copy.is_pending = false;
    const bool is_lost = status.failed() && copy.is_kept;
    if (is_lost && take_down(copy.peer, copy.rail, status)) {
        send_again(copy.peer, copy.rail);
        return;
    }
    TransportRequest* const operation = std::exchange(copy.operation, nullptr);
    const PeerIndex peer = copy.peer;
    release_if_unused(copy);
    if (operation != nullptr) {
        operation->on_end(is_lost ? status : Status());
    } else if (is_lost) {
        listener_->on_peer_failure(peer, status);
    }
}

void RailFrames::on_acknowledgement(Peer& peer, std::uint32_t received) {
    while (peer.sent - received < peer.unacknowledged.size()) {
        Copy& copy = *peer.unacknowledged.front();
        peer.unacknowledged.pop_front();
        peer.rails[copy.rail].stalled = 0;
        copy.is_kept = false;
        TransportRequest* const operation = copy.is_pending ? nullptr : std::exchange(copy.operation, nullptr);
        release_if_unused(copy);
        if (operation != nullptr) operation->on_end({});
    }
}

bool RailFrames::is_new(Peer& peer, std::uint32_t number) {
    if (number != peer.received)
        return static_cast<std::int32_t>(number - peer.received) > 0 && peer.early.insert(number).second;
    for (++peer.received; !peer.early.empty() && peer.early.erase(peer.received) != 0;) ++peer.received;
    return true;
}

void RailFrames::on_frame(const IncomingFrame& arrival) {
    Trailer trailer;
    const bool may_be_ours = arrival.bytes.size() >= sizeof(trailer);
    if (may_be_ours) std::memcpy(&trailer, arrival.bytes.last(sizeof(trailer)).data(), sizeof(trailer));
    if (!may_be_ours || trailer.key != identity_.key || trailer.source >= identity_.peers) {
        listener_->on_frame(arrival);  // a dynamic peer's, or a stranger's
        return;
    }
    Peer& peer = peers_[trailer.source];
    Rail& rail = peer.rails[polled_];
    peer.error = {};
    on_acknowledgement(peer, trailer.received);
    if (trailer.kind == Kind::ping) {
        rail.owes_pong = true;
        due_.insert(trailer.source);
    } else if (trailer.kind == Kind::pong) {
        peer.has_answered = rail.has_answered = true;
        rail.is_down = false;
        rail.next_ping = rail.ping_interval = 0;
    } else if (trailer.kind == Kind::frame && is_new(peer, trailer.number)) {
        for (std::size_t each = 0; trailer.rails_down != 0 && each < rails_.size(); ++each) {
            if ((trailer.rails_down >> each & 1U) != 0 && each != polled_ && !rail.is_down &&
                peer.rails[each].reads == 0)
                take_down(trailer.source, each);
        }
        peer.last_rail = polled_;
        peer.owed += std::max(arrival.bytes.size(), least_owed_for_frame);
        if (peer.owed >= most_owed) due_.insert(trailer.source);
        listener_->on_frame({arrival.bytes.first(arrival.bytes.size() - sizeof(trailer)), arrival.cq_data,
                             arrival.buffer, arrival.time});
    }
}

std::size_t RailFrames::poll(TransportEvents& listener) {
    listener_ = &listener;
    std::size_t events = 0;
    const std::size_t outer = polled_;  // if this poll is nested
    for (std::size_t rail = 0; rail < rails_.size(); ++rail) events += rails_[polled_ = rail]->poll(*this);
    polled_ = outer;
    for (const PeerIndex peer : std::exchange(due_, {})) {
        if (!send_due(peer)) due_.insert(peer);
    }
    return events;
}

bool RailFrames::send_due(PeerIndex index) {
    Peer& peer = peers_[index];
    if (peer.has_failed) {
        for (Copy* const copy : std::exchange(peer.unacknowledged, {})) {
            copy->is_kept = false;
            TransportRequest* const operation = std::exchange(copy->operation, nullptr);
            release_if_unused(*copy);
            if (operation != nullptr) operation->on_end(Code::cancelled);
        }
        return true;
    }
    if (peer.error.failed() && peer.ticks_since_error >= silence_after_error) {
        listener_->on_peer_failure(index, std::exchange(peer.error, {}));
        return true;
    }
    bool is_done = true;
    for (std::size_t rail = 0; rail < rails_.size(); ++rail) {
        bool& owes_pong = peer.rails[rail].owes_pong;
        owes_pong = owes_pong && !signal(index, rail, Kind::pong);
        is_done = is_done && (!owes_pong || peer.rails[rail].is_down);
    }
    // An acknowledgement takes the rail by which the frames came, which is the least likely to be cut.
    if (peer.owed >= most_owed && signal(index, first_up(peer, peer.last_rail), Kind::acknowledgement)) peer.owed = 0;
    return send_unsent(peer) && is_done;
}

bool RailFrames::send_unsent(Peer& peer) {
    for (std::size_t at = 0; peer.has_unsent && at < peer.unacknowledged.size(); ++at) {
        Copy*& kept = peer.unacknowledged[at];
        if (!kept->is_unsent) continue;
        if (kept->is_pending && !replace_pending(kept)) return false;
        Copy& copy = *kept;
        if (copy.operation == nullptr) copy.frame.acknowledged = nullptr;
        const Status status = post(copy, first_up(peer, copy.rail));
        if (status.retry()) return false;
        copy.is_unsent = false;
        if (!status.pending()) on_sent(copy, status);
        if (status.failed()) return false;
    }
    peer.has_unsent = false;
    return true;
}

bool RailFrames::take_down(PeerIndex index, std::size_t rail, const Status& error) {
    Peer& peer = peers_[index];
    if (peer.has_failed || first_up(peer, (rail + 1) % rails_.size()) == rail) return false;
    if (error.failed() && !peer.error.failed()) {
        peer.error = error;
        peer.ticks_since_error = 0;
    }
    if (!std::exchange(peer.rails[rail].is_down, true)) send_again(index, rail);
    return true;
}

void RailFrames::send_again(PeerIndex index, std::size_t rail) {
    Peer& peer = peers_[index];
    for (Copy* const kept : peer.unacknowledged) {
        if (kept->rail == rail) kept->is_unsent = peer.has_unsent = true;
    }
    due_.insert(index);
}

// A copy that the provider still has cannot be posted again, so a new one takes its place.
bool RailFrames::replace_pending(Copy*& kept) {
    Copy* const clone = copy_of(kept->peer, kept->frame.bytes.first(kept->frame.bytes.size() - sizeof(Trailer)),
                                Kind::frame, kept->number);
    if (clone == nullptr) return false;
    clone->frame = {clone->frame.bytes, nullptr, kept->frame.cq_data, kept->frame.may_inject};
    clone->rail = kept->rail;
    clone->operation = std::exchange(kept->operation, nullptr);
    clone->is_kept = std::exchange(kept->is_kept, false);
    clone->is_unsent = true;
    kept = clone;
    return true;
}

bool RailFrames::on_read_end(PeerIndex peer, std::size_t rail, const Status& status) {
    Rail& state = peers_[peer].rails[rail];
    --state.reads;
    state.has_read = true;
    if (status.done()) peers_[peer].error = {};
    return status.failed() && take_down(peer, rail, status);
}

void RailFrames::fail_peer(PeerIndex peer) {
    peers_[peer].has_failed = true;
    due_.insert(peer);
}

void RailFrames::tick() {
    for (auto& [index, peer] : peers_) {
        if (peer.has_failed) continue;
        check_stalls(index, peer);
        // The other rails may say "try again" for ever to a peer that has died.
        if (peer.error.failed() && ++peer.ticks_since_error == silence_after_error) due_.insert(index);
    }
}

void RailFrames::ping(PeerIndex index, std::size_t rail) {
    Rail& state = peers_[index].rails[rail];
    if (state.next_ping != 0) return;
    const bool is_refused = !signal(index, rail, Kind::ping);
    if (is_refused && !state.is_down) return;
    // A refusal has only begun a connection, so the next try follows soon.
    state.has_refused_ping = is_refused && !state.has_refused_ping;
    if (state.has_refused_ping) {
        state.next_ping = time_to_connect;
        return;
    }
    state.next_ping = state.ping_interval =
        std::clamp(2 * state.ping_interval, first_ping_interval, longest_ping_interval);
}

void RailFrames::check_stalls(PeerIndex index, Peer& peer) {
    std::array<bool, most_rails> is_awaited{};
    for (const Copy* const copy : peer.unacknowledged) is_awaited[copy->rail] = true;
    const bool has_answered = std::exchange(peer.has_answered, false);
    unsigned longest = 0;
    for (std::size_t rail = 0; rail < rails_.size(); ++rail) {
        Rail& state = peer.rails[rail];
        if (state.next_ping != 0) --state.next_ping;
        const bool read_waits = !std::exchange(state.has_read, false) && state.reads != 0;
        const bool waits = std::exchange(state.has_refused, false) || is_awaited[rail] || read_waits;
        state.stalled = waits && !state.is_down ? state.stalled + 1 : 0;
        longest = std::max(longest, state.stalled);
        if (state.stalled <= stall_before_ping) {
            state.rounds = 0;
            state.has_answered = false;
        } else if (has_answered && ++state.rounds == rounds_for_verdict) {
            state.stalled = 0;
            // On a rail that answers, frames were lost with a connection that the provider has made again.
            if (state.has_answered) {
                send_again(index, rail);
            } else if (take_down(index, rail) && state.reads != 0) {
                rails_[rail]->disconnect(index);
            }
        }
    }
    for (std::size_t rail = 0; rail < rails_.size(); ++rail) {
        const Rail& state = peer.rails[rail];
        // A rail that is down is up again once it answers.
        if (state.is_down ? longest != 0 : state.stalled >= stall_before_ping || longest >= stall_before_pinging_all)
            ping(index, rail);
    }
}

}  // namespace weft::detail
