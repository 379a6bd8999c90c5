#include "protocol/control.hpp"

namespace weft::detail {

void Control::post_bytes(PeerState& peer, wire::Kind kind, Bytes body) {
    if (peer.failed()) return;
    FrameQueue& records = peer.control.records;
    if (records.empty() || records.back()->size + wire::record_header_size + body.size() > peer.body_limit) {
        records.push_back(context_.store.create());
        ++stored_frames_;
    }
    const wire::RecordHeader header{.kind = kind, .size = static_cast<std::uint32_t>(body.size())};
    context_.store.append(*records.back(), wire::bytes_of(header.pack()));
    context_.store.append(*records.back(), body);
    unsent_.add_once(peer);
}

void Control::push() {
    link_.for_each_relieved([&](PeerState& peer) { unsent_.add_once(peer); });
    unsent_.drain([&](PeerState& peer) {
        if (!peer.failed() && !push(peer)) unsent_.push_back(peer);
    });
}

bool Control::push(PeerState& peer) {
    FrameQueue& records = peer.control.records;
    // A frame of messages may have carried the receipt since it fell due.
    while (!records.empty() || (receipts_ && link_.owes_receipt(peer))) {
        SendFrame* const frame = link_.acquire(peer, Priority::control);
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
    context_.store.destroy(peer.control.records.pop_front());
    --stored_frames_;
}

void Control::abandon(PeerState& peer) noexcept {
    while (!peer.control.records.empty()) drop_front(peer);
}

}  // namespace weft::detail
