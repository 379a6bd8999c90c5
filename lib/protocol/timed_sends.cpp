#include "protocol/timed_sends.hpp"

#include <cstring>

namespace weft::detail {
namespace {

constexpr std::size_t timed_footprint = 384;

}  // namespace

Status TimedSends::admit(const PeerState* peer, Peer destination, const SendOptions& options, Origin origin) const {
    if (!kit_.context.clock) {
        return failure(
            Code::invalid_argument,
            "a send asks for its timestamps, but they are off. Set Settings::timestamps or WEFT_TIMESTAMPS.");
    }
    if (!Notifier::wanted(options.completion)) return Notifier::missing("a send with timestamps");
    if (Status status = kit_.check_post(peer, destination, options.completion, origin); !status.done()) return status;
    return kit_.context.has_room(*peer, origin, timed_footprint) ? Code::done : Code::retry;
}

// The frame's own start is later and so better, but a tagged record that must wait for its budget gets none.
TimedSends::Timed& TimedSends::begin(PeerState& peer, SendTimestamps& result) {
    Timed& timed = sends_.create();
    timed.peer = &peer;
    timed.result = &result;
    timed.stamps.start = kit_.context.stamp(Moment::posted);
    return timed;
}

Status TimedSends::settle(Timed& timed, const Status& posted, std::optional<wire::Kind> record,
                          const Completion& completion) {
    if (!posted.accepted()) {
        sends_.destroy(timed);
        return posted;
    }
    timed.accepted = true;
    timed.notifier = Notifier(completion);
    timed.timer = kit_.follow(timed.notifier, OperationKind::timed_send, timed.id);
    timed.offered = record != wire::Kind::run && record != wire::Kind::immediate && record != wire::Kind::tagged;
    timed.frame_ended = timed.frame_ended || !record;
    if (!timed.frame_ended) {
        timed.charge = kit_.context.charge(*timed.peer, timed_footprint);
        timed.entry = kit_.context.ledger.enter();
    }
    const bool failed = timed.failure.failed();
    return try_end(timed) && !failed ? Code::done : Code::pending;
}

void TimedSends::on_frame_end(std::uint64_t id, const SendTimestamps& frame, const Status& status) {
    Timed* const timed = sends_.find(id);
    if (timed == nullptr) return;
    timed->stamps = frame;
    timed->failure = status;
    timed->frame_ended = true;
    timed->charge.reset();
    timed->entry.reset();
    try_end(*timed);
}

bool TimedSends::try_end(Timed& timed) {
    const Status sent = timed.send.status();
    if (!timed.accepted || !timed.frame_ended || sent.pending()) return false;
    const Status& status = sent.failed() ? sent : timed.failure;
    if (status.done() && timed.result != nullptr) {
        if (timed.offered) timed.stamps.end = kit_.context.stamp(Moment::ended);
        std::memcpy(static_cast<void*>(timed.result), &timed.stamps,
                    sizeof(SendTimestamps));  // it may be the C API's twin of the type
    }
    timed.notifier.end(status, kit_.callbacks);
    sends_.destroy(timed);
    return true;
}

std::size_t TimedSends::advance() {
    std::size_t count = 0;
    if (!empty()) sends_.for_each([&](Timed& timed) { count += try_end(timed) ? 1U : 0U; });
    return count;
}

bool TimedSends::give_up(std::uint64_t id, Code why) {
    Timed& timed = *sends_.find(id);
    timed.result = nullptr;
    return timed.notifier.end(given_up(why, "a send to ", name_of(timed.peer->id)), kit_.callbacks);
}

void TimedSends::abandon(const PeerState* peer, const Status& status) {
    sends_.for_each([&](Timed& timed) {
        if (peer != nullptr && timed.peer != peer) return;
        if (timed.frame_ended) {
            try_end(timed);
        } else {
            on_frame_end(timed.id, {}, status);
        }
    });
}

}  // namespace weft::detail
