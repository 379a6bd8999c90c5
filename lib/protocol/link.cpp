#include "protocol/link.hpp"

namespace weft::detail {

void SendFrame::on_end(const Status& status) {
    link->end(*this, status);
}

Link::Link(Context& context, Receiver& receiver)
    : context_(context),
      receiver_(receiver),
      has_cq_data_(context.transport.info().cq_data),
      free_count_(context.limits.send_frames) {
    std::span<std::byte> memory = context.transport.frame_memory();
    if (memory.empty()) memory = pages_.emplace(context.limits.send_bytes()).bytes();
    registration_ = context.transport.register_memory(memory, Access::local);
    for (std::size_t index = 0; index < free_count_; ++index) {
        free_.push_back(frames_.emplace_back(*this, &memory[index * context.limits.transport.frame_limit]));
    }
}

void Link::release(SendFrame& frame) noexcept {
    --frames_held(*frame.peer, frame.priority);
    if (std::exchange(frame.awaited, false)) uncount_awaited(*frame.peer);
    ++free_count_;
    free_.insert_after(nullptr, frame);
}

void Link::abandon(PeerState& peer) noexcept {
    if (peer.link.awaited == 0) return;
    for (SendFrame& frame : frames_) {
        if (frame.peer == &peer && std::exchange(frame.awaited, false)) uncount_awaited(peer);
    }
}

// The neighbour that last read the frame still has its cache lines. Filling it would wait for a few at a time, and a
// store to each asks for many at once.
void Link::prepare_to_fill(SendFrame& frame, std::size_t size) const noexcept {
    constexpr std::size_t line_size = 64;
    if (pages_) return;
    std::byte* const body = frame.body();
    for (std::size_t at = 0; at < size; at += line_size) body[at] = {};
}

bool Link::congested(const PeerState& peer) const noexcept {
    constexpr std::uint32_t replies_piling_up = 2;
    return peer.outbox.backlog_frames > replies_piling_up || context_.backlog.congested();
}

inline void Link::address(SendFrame& frame, wire::Lane lane, std::size_t body_size) {
    PeerState& peer = *frame.peer;
    wire::store_header(frame.memory, {.token = peer.token_out,
                                      .sequence = static_cast<std::uint32_t>(peer.send_credit.frames_sent()),
                                      .receipt = peer.receive_credit.receipt(congested(peer))});
    const std::uint32_t envelope = wire::Envelope{peer.source, lane}.pack();
    std::size_t size = sizeof(wire::FrameHeader) + body_size;
    if (!has_cq_data_) {
        wire::store(frame.memory + size, wire::Trailer{envelope});
        size += sizeof(wire::Trailer);
    }
    // One by one: the compiler would build the whole on the stack, and stall as it copied that.
    frame.departure.bytes = {frame.memory, size};
    frame.departure.registration = registration_.get();
    if (has_cq_data_) frame.departure.cq_data = envelope;
    frame.departure.may_inject = !frame.awaited;
    frame.departure.acknowledged = nullptr;
}

bool Link::send(SendFrame& frame, wire::Lane lane, std::size_t body_size) {
    PeerState& peer = *frame.peer;
    address(frame, lane, body_size);
    if (frame.timed_send != 0) [[unlikely]] {
        start_timing(frame);
    }
    Observer* const observer = context_.observer;
    if (observer != nullptr) [[unlikely]] {
        observer->begin_send(
            {peer, lane, static_cast<std::uint32_t>(peer.send_credit.frames_sent()), {frame.body(), body_size}});
    }
    if (peer.index == context_.peers.self()) {
        to_self_.push_back(frame);
    } else if (peer.failed()) [[unlikely]] {
        end(frame, peer.failure);
    } else {
        const Status status = context_.transport.send(peer.index, frame.departure, frame);
        if (status.retry()) {
            ++context_.statistics.retries;
            peer.link.refused = true;
            return false;
        }
        if (!status.pending()) end(frame, status);
    }
    if (observer != nullptr) [[unlikely]] {
        observer->end_send();
    }
    ++context_.statistics.frames_sent;
    peer.link.contacted = true;
    peer.link.refused = false;
    peer.receive_credit.told();
    if (peer.receive_credit.withholding()) withheld_.add_once(peer);
    return true;
}

void Link::dismiss(PeerState& peer) {
    if (peer.link.dismissed || peer.id.is_connection() || peer.index == context_.peers.self() ||
        context_.stage >= Stage::parting)
        return;
    SendFrame* const frame = acquire(peer, Priority::control);
    if (frame == nullptr) return;
    wire::store(frame->body(), wire::RecordHeader{wire::Kind::greeting, wire::Mark::dismissal}.pack());
    address(*frame, wire::Lane::control, wire::record_header_size);
    const Status status = context_.transport.send(peer.index, frame->departure, *frame);
    peer.link.dismissed = !status.retry();
    if (!status.pending()) release(*frame);
}

void Link::start_timing(SendFrame& frame) const noexcept {
    frame.acknowledged.reset();
    if (context_.clock == TimeSource::nic) frame.departure.acknowledged = &frame.acknowledged;
    frame.start = context_.stamp(Moment::posted);
}

void Link::end_timing(const SendFrame& frame, const Status& status) {
    const Timestamp end = frame.acknowledged ? Timestamp{*frame.acknowledged, TimeSource::nic, Moment::acknowledged}
                                             : context_.stamp(Moment::ended);
    receiver_.on_timed_frame(frame.timed_send, {frame.start, end}, status);
}

inline void Link::end(SendFrame& frame, const Status& status) {
    if (status.failed()) [[unlikely]] {
        context_.fail_peer(*frame.peer, status.message());
    }
    if (frame.timed_send != 0) [[unlikely]] {
        end_timing(frame, status.failed() ? frame.peer->failure : status);
    }
    release(frame);
}

std::size_t Link::receive_own() {
    std::size_t events = 0;
    to_self_.drain([&](SendFrame& frame) {
        on_frame({frame.departure.bytes, frame.departure.cq_data, no_buffer});
        end(frame, {});
        ++events;
    });
    return events;
}

void Link::on_fault(const Status& status) {
    // Peers hang up when they are done, so after the goodbyes errors are not news.
    if (context_.stage < Stage::parting) context_.faults.report(status);
}

// A client that dies must not fail its server, and its socket tells of it anyway.
void Link::on_loss(const Status& status) {
    const PeerTable& peers = context_.peers;
    if (peers.has_seated() || (peers.has_seats() && peers.size() == 1)) {
        context_.log.warn(status.message());
    } else {
        on_fault(status);
    }
}

void Link::on_frame(const Arrival& arrival) {
    if (context_.clock) [[unlikely]] {
        context_.arrival = {arrival.time ? *arrival.time : context_.transport.now(),
                            arrival.time && context_.clock == TimeSource::nic};
    }
    const std::optional<wire::Frame> frame = wire::decode_frame(arrival.bytes, arrival.cq_data);
    PeerState* const peer = frame ? context_.peers.authenticate(frame->envelope.source, frame->header.token) : nullptr;
    if (peer == nullptr) [[unlikely]] {
        ++context_.statistics.frames_dropped;
        return;
    }
    if (peer->failed()) [[unlikely]] {
        dismiss(*peer);
        return;
    }
    ++context_.statistics.frames_received;
    peer->link.contacted = peer->link.heard_ever = peer->link.heard_lately = true;
    peer->link.heard_at = context_.now;
    peer->send_credit.absorb(frame->header.receipt);
    const Inbound inbound{*peer, frame->envelope.lane, frame->header.sequence, frame->body, arrival.buffer};
    if (context_.observer != nullptr) [[unlikely]] {
        pass_observed(inbound);
    } else {
        receiver_.on_inbound(inbound);
    }
}

[[gnu::noinline]] void Link::pass_observed(const Inbound& frame) {
    context_.observer->begin_receive({frame.peer, frame.lane, frame.sequence, frame.body});
    receiver_.on_inbound(frame);
    context_.observer->end_receive();
}

}  // namespace weft::detail
