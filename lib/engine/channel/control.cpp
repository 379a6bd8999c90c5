#include "engine/channel/control.hpp"

#include "engine/channel/records.hpp"

#include <array>

namespace weft::detail {

void Control::post_bytes(PeerState& peer, wire::Kind kind, Bytes header, std::uint32_t flags, Bytes data) {
    if (!is_open(peer) && (peer.failed() || kind != wire::channel::shutdown)) return;
    const std::size_t size = header.size() + data.size();
    FrameQueue& records = peer.control.records;
    if (records.empty() || records.back()->size + wire::record_header_size + padded(size) > peer.path.body_limit) {
        records.push_back(store_.create_frame());
        ++peer.control.frames;
    }
    StoredFrame& frame = *records.back();
    if (is_awaited(flags) && !frame.awaited) {
        frame.awaited = true;
        link_.count_awaited(peer);
    }
    if ((flags & wire::ControlFlags::counted) != 0) ++peer.control.counted_sent;

    constexpr std::array<std::byte, payload_alignment> zeros{};
    const std::uint64_t record = wire::RecordHeader{kind, flags, static_cast<std::uint32_t>(size)}.pack();
    for (const Bytes bytes : {wire::bytes_of(record), header, data, Bytes(zeros).first(padded(size) - size)}) {
        store_.append(frame, bytes);
    }
    due_.add_once(peer);
}

// A peer that holds large frames gets them back as the provider sends, so waiting for one is faster than many small.
SendFrame* Control::acquire_for(PeerState& peer, const Stream& stream, std::size_t offset) {
    const bool awaited = is_awaited(stream.flags);
    if (peer.path.has_large_frames() && stream.size - offset > stream.fragment_size) {
        if (SendFrame* const frame = link_.acquire_large(peer, awaited);
            frame != nullptr || (peer.link.bulk_frames > 1 && !stream.may_overtake))
            return frame;
    }
    return stream.may_overtake ? acquire_any(peer, awaited) : link_.acquire(peer, Priority::bulk, awaited);
}

// When large data flows both ways, a CTS would otherwise wait behind a whole stream.
std::size_t Control::append_queued(const SendFrame& frame, std::size_t used) noexcept {
    const StoredFrame& queued = *frame.peer->control.records.front();
    if (queued.awaited || used + queued.size > frame.body_limit()) return 0;
    queued.copy_to(frame.body() + used);
    return queued.size;
}

bool Control::send(SendFrame& frame, std::size_t size, std::uint32_t flags, std::uint32_t records) {
    PeerState& peer = *frame.peer;
    if (!link_.send(frame, wire::Lane::control, size)) {
        link_.release(frame);
        return false;
    }
    if ((flags & wire::ControlFlags::counted) != 0) peer.control.counted_sent += records;
    return true;
}

void Control::push() {
    link_.for_each_relieved([&](PeerState& peer) { due_.add_once(peer); });
    due_.drain([&](PeerState& peer) {
        if (!peer.failed() && !push(peer)) due_.add_once(peer);
    });
}

bool Control::push(PeerState& peer) {
    const FrameQueue& records = peer.control.records;
    // A frame of messages may have carried the acknowledgement since it fell due.
    const auto owes_ack = [&] {
        return peers_.stage < Stage::shutdown_handshake && (Link::ack_is_due(peer) || link_.can_end_throttling(peer));
    };
    while (!records.empty() || owes_ack()) {
        SendFrame* const frame = link_.acquire(peer, Priority::control, !records.empty() && records.front()->awaited);
        if (frame == nullptr) return false;
        if (!records.empty()) records.front()->copy_to(frame->body());
        if (!send(*frame, records.empty() ? 0 : records.front()->size, 0, 0)) return false;
        if (!records.empty()) drop_front(peer);
    }
    return true;
}

void Control::drop_front(PeerState& peer) noexcept {
    StoredFrame& frame = peer.control.records.pop_front();
    if (frame.awaited) link_.uncount_awaited(peer);
    if (--peer.control.frames == most_frames) relieved_ = true;
    store_.destroy(frame);
}

void Control::on_peer_failure(PeerState& peer) noexcept {
    while (!peer.control.records.empty()) drop_front(peer);
}

}  // namespace weft::detail
