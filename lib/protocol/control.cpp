#include "protocol/control.hpp"

#include <array>
#include <utility>

namespace weft::detail {

// After a goodbye nothing may follow, or the peer would close with input unread, which resets the connection.
void Control::post_bytes(PeerState& peer, wire::Kind kind, Bytes head, std::uint32_t marks, Bytes tail) {
    if (peer.failed() || (context_.stage >= Stage::parting && kind != wire::Kind::goodbye)) return;
    const std::size_t size = head.size() + tail.size();
    FrameQueue& records = peer.control.records;
    if (records.empty() || records.back()->size + wire::record_header_size + padded(size) > peer.body_limit) {
        records.push_back(context_.store.create());
        ++peer.control.frames;
    }
    StoredFrame& frame = *records.back();
    if ((marks & wire::Mark::awaited) != 0 && !std::exchange(frame.awaited, true)) link_.count_awaited(peer);
    if ((marks & wire::Mark::counted) != 0 && !peer.id.is_connection()) ++counted_;

    constexpr std::array<std::byte, payload_alignment> zeros{};
    const std::uint64_t header = wire::RecordHeader{kind, marks, static_cast<std::uint32_t>(size)}.pack();
    for (const Bytes bytes : {wire::bytes_of(header), head, tail, Bytes(zeros).first(padded(size) - size)}) {
        context_.store.append(frame, bytes);
    }
    unsent_.add_once(peer);
}

void Control::push() {
    link_.for_each_relieved([&](PeerState& peer) { unsent_.add_once(peer); });
    unsent_.drain([&](PeerState& peer) {
        if (!peer.failed() && !push(peer)) unsent_.push_back(peer);
    });
}

bool Control::push(PeerState& peer) {
    const FrameQueue& records = peer.control.records;
    // A frame of messages may have carried the receipt since it fell due.
    while (!records.empty() || (context_.stage < Stage::parting && link_.owes_receipt(peer))) {
        SendFrame* const frame = link_.acquire(peer, Priority::control, !records.empty() && records.front()->awaited);
        if (frame == nullptr) return false;
        if (!records.empty()) FrameStore::copy(*records.front(), frame->body());
        if (!link_.send(*frame, wire::Lane::control, records.empty() ? 0 : records.front()->size)) {
            link_.release(*frame);
            return false;
        }
        if (!records.empty()) drop_front(peer);
    }
    return true;
}

void Control::drop_front(PeerState& peer) noexcept {
    StoredFrame& frame = peer.control.records.pop_front();
    if (frame.awaited) link_.uncount_awaited(peer);
    if (--peer.control.frames == pile) context_.relieved = true;
    context_.store.destroy(frame);
}

void Control::abandon(PeerState& peer) noexcept {
    while (!peer.control.records.empty()) drop_front(peer);
}

}  // namespace weft::detail
