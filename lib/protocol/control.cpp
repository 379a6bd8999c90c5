#include "protocol/control.hpp"

#include <utility>

namespace weft::detail {

void Control::post_bytes(PeerState& peer, wire::Kind kind, Bytes body) {
    if (peer.failed()) return;
    FrameQueue& records = peer.control.records;
    if (records.empty() || records.back()->size + wire::record_header_size + body.size() > peer.body_limit) {
        records.push_back(context_.store.create());
    }
    const bool awaited = kind == wire::Kind::share || kind == wire::Kind::goodbye;
    if (awaited && !std::exchange(records.back()->awaited, true)) ++awaited_;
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
    const FrameQueue& records = peer.control.records;
    // A frame of messages may have carried the receipt since it fell due.
    while (!records.empty() || (receipts_ && link_.owes_receipt(peer))) {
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
    if (frame.awaited) --awaited_;
    context_.store.destroy(frame);
}

void Control::abandon(PeerState& peer) noexcept {
    while (!peer.control.records.empty()) drop_front(peer);
}

}  // namespace weft::detail
