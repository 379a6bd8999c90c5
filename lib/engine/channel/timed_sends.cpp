#include "engine/channel/timed_sends.hpp"

#include <cstring>

namespace weft::detail {
namespace {

constexpr std::size_t timed_send_footprint = 2 * Ops::footprint;

}  // namespace

class TimedSends::TimedSend final : public Op {
public:
    TimedSend(Stamper& stamper, SendTimestamps& result) noexcept : stamper_(stamper), result_(result) {}

    [[nodiscard]] std::string describe() const override { return concat("a send to ", name_of(peer->id)); }

    void on_abort(const Status& status) override {
        for (Op& child : children) child.on_abort(status);
    }

    void on_end() override {
        if (failed()) return;
        if (is_rendezvous) stamps.end = stamper_.stamp(Moment::ended);
        std::memcpy(static_cast<void*>(&result_), &stamps, sizeof(stamps));  // it may be the C API's twin of the type
    }

    SendTimestamps stamps;
    bool is_rendezvous = false;  // the timed frame did not carry the payload

private:
    Stamper& stamper_;
    SendTimestamps& result_;
};

/// Only this part is charged and flushed, since a large tagged payload may wait for its receive for ever.
class TimedSends::TimedFrame final : public Op {};

TimedSends::TimedSends(Ops& ops, Link& link, const Backlog& backlog) : ops_(ops), link_(link), backlog_(backlog) {
    link.on_timed_frame = [&ops](OpId id, const SendTimestamps& stamps, const Status& status) {
        auto* const frame = ops.find<TimedFrame>(id);
        if (frame == nullptr) return;
        ops.find<TimedSend>(frame->parent->id)->stamps = stamps;
        ops.finish(*frame, status);
    };
}

Status TimedSends::admit(const PeerState& peer, const Post& call) const {
    if (link_.stamper == nullptr) {
        return failure(
            Code::invalid_argument,
            "a send asks for its timestamps, but they are off. Set Settings::timestamps or WEFT_TIMESTAMPS.");
    }
    if (!call.is_followed()) return Notifier::missing("a send with timestamps");
    return backlog_.admits_operation(peer, call.origin, timed_send_footprint) ? Code::done : Code::retry;
}

// The completion is bound only once the send has been accepted.
Post TimedSends::begin(PeerState& peer, SendTimestamps& result, const Post& call, const Completion& none) {
    auto& send = ops_.start<TimedSend>({.peer = &peer, .deadline = call.deadline}, *link_.stamper, result);
    const Op& frame =
        ops_.start<TimedFrame>({.peer = &peer, .parent = &send, .scope = Scope::flush, .charge = timed_send_footprint});
    return {none, call.origin, call.deadline, &send, frame.id};
}

Status TimedSends::end_post(const Post& inner, const Status& posted, bool is_large, const Completion& completion) {
    TimedSend& send = *ops_.find<TimedSend>(inner.parent->id);
    if (!posted.accepted()) {
        ops_.finish(*ops_.find<TimedFrame>(inner.timed_frame));
        ops_.finish(send, Code::cancelled);
        return posted;
    }
    send.is_rendezvous = is_large || posted.pending();
    const bool is_done = send.children.empty() && !send.failed();
    ops_.follow(send, completion);
    ops_.finish(send);
    return is_done ? Code::done : Code::pending;
}

}  // namespace weft::detail
