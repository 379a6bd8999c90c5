#include "engine/channel/link.hpp"

namespace weft::detail {

void SendFrame::on_end(const Status& status) {
    link->end(*this, status);
}

Link::Link(Transport& transport, const Limits& limits, PeerTable& peers, const Backlog& backlog, Statistics& statistics)
    : transport_(transport),
      peers_(peers),
      backlog_(backlog),
      statistics_(statistics),
      has_cq_data_(transport.info().cq_data),
      frame_limit_(limits.transport.frame_limit),
      size_(limits.send_frames) {
    std::span<std::byte> memory = transport.frame_memory();
    if (memory.empty()) memory = pages_.emplace(limits.send_bytes()).bytes();
    registration_ = transport.register_memory(memory, Access::local);
    // A quarter of the pool is for large frames, where those are used.
    const std::size_t large = transport.takes_large_frames() ? limits.transport.large_frame_limit : 0;
    for (std::size_t count = large != 0 ? limits.send_bytes() / 4 / large : 0; count != 0; --count) {
        size_ -= large / frame_limit_;
        free_large_.push_back(frames_.emplace_back(*this, &memory[size_ * frame_limit_], registration_.get()));
        frames_.back().pool = SendFrame::Pool::large;
    }
    for (std::size_t index = 0; index < size_; ++index) {
        free_.push_back(frames_.emplace_back(*this, &memory[index * frame_limit_], registration_.get()));
    }
}

void Link::release(SendFrame& frame) noexcept {
    --frames_held(*frame.peer, frame.priority);
    if (std::exchange(frame.awaited, false)) uncount_awaited(*frame.peer);
    if (frame.pool != SendFrame::Pool::usual) [[unlikely]] {
        if (frame.pool == SendFrame::Pool::large) free_large_.insert_after(nullptr, frame);
        frame.peer = nullptr;
        return;
    }
    --used_;
    free_.insert_after(nullptr, frame);
}

SendFrame* Link::acquire_large(PeerState& peer, bool awaited) noexcept {
    if (!peer.path.has_large_frames() || free_large_.empty() || !has_share(peer, Priority::bulk)) return nullptr;
    return &hand_out(free_large_.pop_front(), peer, Priority::bulk, awaited);
}

SendFrame* Link::acquire_beyond_share(PeerState& peer, Priority priority, bool awaited) {
    if (peer.path.local) transport_.reap_sends(peer.index);
    const bool is_pooled = has_share(peer, priority);
    SendFrame* const frame = is_pooled ? &free_.pop_front() : take_own_frame(peer, priority);
    used_ += is_pooled ? 1 : 0;
    return frame != nullptr ? &hand_out(*frame, peer, priority, awaited) : nullptr;
}

SendFrame* Link::take_own_frame(PeerState& peer, Priority priority) noexcept {
    if (frames_held(peer, priority) != 0) return nullptr;
    if (const auto own = own_frames_.find(peer.index); own != own_frames_.end()) {
        return own->second.frame->peer == nullptr ? own->second.frame : nullptr;
    }
    std::uint8_t& ticks = peer.link.starved[static_cast<std::size_t>(priority)];
    ticks = std::max<std::uint8_t>(ticks, 1);
    has_starved_ = true;
    return nullptr;
}

void Link::feed_starved() {
    if (!std::exchange(has_starved_, false)) return;
    peers_.for_each_used([&](PeerState& peer) {
        for (std::uint8_t& ticks : peer.link.starved) {
            if (ticks == 0 || peer.failed()) continue;
            if (++ticks <= 2) continue;
            ticks = 0;
            if (!own_frames_.contains(peer.index)) add_own_frame(peer);
        }
    });
}

void Link::add_own_frame(const PeerState& peer) {
    OwnFrame& own = own_frames_[peer.index];
    std::span<std::byte> memory = transport_.frame_memory_for(peer.index);
    try {
        if (memory.empty()) memory = own.pages.emplace(frame_limit_).bytes();
        if (own.pages) own.registration = transport_.register_memory(memory, Access::local);
    } catch (const Error&) {  // the peer goes on waiting for the pool
        own_frames_.erase(peer.index);
        return;
    }
    own.frame = &frames_.emplace_back(*this, memory.data(), own.registration.get());
    own.frame->pool = SendFrame::Pool::own;
}

bool Link::has_awaited_before(const PeerState& peer, std::uint64_t sequence) const noexcept {
    return peer.link.awaited != 0 && std::ranges::any_of(frames_, [&](const SendFrame& frame) {
               return frame.awaited && frame.peer == &peer && frame.sequence < sequence;
           });
}

void Link::on_peer_failure(PeerState& peer) noexcept {
    if (peer.link.awaited == 0) return;
    for (SendFrame& frame : frames_) {
        if (frame.peer == &peer && std::exchange(frame.awaited, false)) uncount_awaited(peer);
    }
}

// New credit from a congested worker serves only the peer's handlers and its backlog. Those always get credit, so
// backlogs always drain, and holding back the peer's program cannot deadlock.
inline std::uint64_t Link::program_limit_for(const PeerState& peer) const noexcept {
    const ReceiveCredit& credit = peer.in.credit;
    return is_congested_by(peer) ? std::max(peer.in.program_limit, credit.released()) : credit.limit();
}

inline void Link::write_header(SendFrame& frame, wire::Lane lane, std::size_t body_size,
                               std::uint64_t program_limit) const {
    const PeerState& peer = *frame.peer;
    const wire::Ack ack{static_cast<std::uint32_t>(peer.in.received),
                        static_cast<std::uint32_t>(peer.in.credit.limit()), static_cast<std::uint32_t>(program_limit)};
    wire::store_header(frame.memory, {peer.token_out, static_cast<std::uint32_t>(peer.out.sent), ack});
    const std::uint32_t envelope = wire::Envelope{peer.source, lane}.pack();
    std::size_t size = sizeof(wire::FrameHeader) + body_size;
    if (!has_cq_data_) {
        wire::store(frame.memory + size, wire::Trailer{envelope});
        size += sizeof(wire::Trailer);
    }
    // Field by field, since the compiler would build the whole struct on the stack and stall as it copied that.
    frame.outgoing.bytes = {frame.memory, size};
    if (has_cq_data_) frame.outgoing.cq_data = envelope;
    // A failed inject names no peer, so weft's own records are not injected for one that may not be there.
    const bool is_in_doubt = peer.liveness.pinged || (lane == wire::Lane::control && !peer.liveness.heard_ever);
    frame.outgoing.may_inject = !frame.awaited && !is_in_doubt;
    frame.outgoing.acknowledged = nullptr;
}

bool Link::send(SendFrame& frame, wire::Lane lane, std::size_t body_size) {
    PeerState& peer = *frame.peer;
    const std::uint64_t program_limit = program_limit_for(peer);
    write_header(frame, lane, body_size, program_limit);
    if (frame.timed != 0) [[unlikely]] {
        start_timing(frame);
    }
    if (observer != nullptr) [[unlikely]] {
        observer->begin_send({peer, lane, static_cast<std::uint32_t>(peer.out.sent), {frame.body(), body_size}});
    }
    if (peer.index == peers_.self()) {
        loopback_.push_back(frame);
    } else if (peer.failed()) [[unlikely]] {
        end(frame, peer.failure);
    } else {
        const Status status = transport_.send(peer.index, frame.outgoing, frame);
        if (status.retry()) {
            ++statistics_.retries;
            peer.link.refused = true;
            return false;
        }
        if (!status.pending()) {
            end(frame, status);
        } else if (peer.path.local && std::exchange(frame.awaited, false)) {
            uncount_awaited(peer);  // a frame in shared memory needs nothing more from its sender
        }
    }
    if (observer != nullptr) [[unlikely]] {
        observer->end_send();
    }
    ++statistics_.frames_sent;
    peer.link.contacted = true;
    peer.link.refused = false;
    peer.in.acknowledged = peer.in.received;
    peer.in.program_limit = program_limit;
    if (program_limit < peer.in.credit.grant()) throttled_.add_once(peer);
    return true;
}

bool Link::send_to_failed(PeerState& peer, wire::Kind kind) {
    SendFrame* const frame = acquire(peer, Priority::control);
    if (frame == nullptr) return false;
    wire::store(frame->body(), wire::RecordHeader{kind}.pack());
    write_header(*frame, wire::Lane::control, wire::record_header_size, peer.in.program_limit);
    const Status status = transport_.send(peer.index, frame->outgoing, *frame);
    if (!status.pending()) release(*frame);
    return !status.retry();
}

void Link::start_timing(SendFrame& frame) const noexcept {
    frame.acknowledged.reset();
    if (stamper->source() == TimeSource::nic) frame.outgoing.acknowledged = &frame.acknowledged;
    frame.start = stamper->stamp(Moment::posted);
}

void Link::end_timing(const SendFrame& frame, const Status& status) const {
    const Timestamp end = frame.acknowledged ? Timestamp{*frame.acknowledged, TimeSource::nic, Moment::acknowledged}
                                             : stamper->stamp(Moment::ended);
    on_timed_frame(frame.timed, {frame.start, end}, status);
}

inline void Link::end(SendFrame& frame, const Status& status) {
    if (status.failed()) [[unlikely]] {
        peers_.fail(*frame.peer, status.message());
    }
    if (frame.timed != 0) [[unlikely]] {
        end_timing(frame, status.failed() ? frame.peer->failure : status);
    }
    release(frame);
}

std::size_t Link::deliver_loopback(TransportEvents& listener) {
    std::size_t count = 0;
    for (const SendFrame* frame = loopback_.front(); frame != nullptr; frame = frame->next) ++count;
    // A nested turn may take the rest.
    for (std::size_t left = count; left != 0 && !loopback_.empty(); --left) {
        SendFrame& frame = loopback_.pop_front();
        listener.on_frame({frame.outgoing.bytes, frame.outgoing.cq_data, no_buffer});
        end(frame, {});
    }
    return count;
}

}  // namespace weft::detail
