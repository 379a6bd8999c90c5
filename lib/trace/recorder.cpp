#include "trace/recorder.hpp"

#include "engine/core/groups.hpp"
#include "engine/core/peer_table.hpp"
#include "wire/record.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

namespace weft::detail {
namespace {

std::uint32_t thread_number() noexcept {
    thread_local constinit std::uint32_t number = 0;
    if (number == 0) number = static_cast<std::uint32_t>(gettid());
    return number;
}

}  // namespace

/// Times a handler by wrapping it, so that a worker that records nothing pays nothing, not even a test.
class Recorder::WatchedHandler final : public Handler {
public:
    WatchedHandler(Recorder& recorder, std::uint32_t subject, std::unique_ptr<Handler> handler)
        : recorder_(recorder),
          total_(recorder.spent_.by_handler[handler_of(subject)]),
          subject_(subject),
          handler_(std::move(handler)) {}

    void handle(Batch& batch) override {
        const Time begin = trace_time();
        const std::size_t first = batch.started;
        try {
            handler_->handle(batch);
        } catch (...) {
            record(batch, begin, std::max<std::size_t>(batch.started - first, 1));
            throw;
        }
        record(batch, begin, batch.count - first);
    }

private:
    void record(const Batch& batch, Time begin, std::size_t count) noexcept {
        const Time end = trace_time();
        const std::scoped_lock lock(recorder_.lock_);
        total_ += end - begin;
        recorder_.spent_.handling += end - begin;
        recorder_.keep({.begin = begin,
                        .end = end,
                        .peer = batch.source,
                        .bytes = count * batch.size,
                        .number = subject_,
                        .count = static_cast<std::uint32_t>(count),
                        .kind = Event::Kind::handler});
    }

    Recorder& recorder_;
    Time& total_;
    std::uint32_t subject_;
    std::unique_ptr<Handler> handler_;
};

Recorder::Recorder(std::size_t memory, BiasedLock& lock) : lock_(lock), capacity_(memory / sizeof(Event)) {
    events_.reserve(capacity_);
}

std::unique_ptr<Handler> Recorder::watch(std::uint32_t subject, std::unique_ptr<Handler> handler) {
    return std::make_unique<WatchedHandler>(*this, subject, std::move(handler));
}

void Recorder::keep(Event event) noexcept {
    if (capacity_ == 0) return;
    event.thread = thread_number();
    if (events_.size() < capacity_) {
        events_.push_back(event);
    } else {
        events_[dropped_++ % capacity_] = event;
    }
}

void Recorder::end_wait(const Wait& wait) noexcept {
    const Time end = trace_time();
    const Time handling = spent_.handling - wait.handling_before;
    spent_.waiting[static_cast<std::size_t>(wait.awaited)] += std::max(end - wait.begin - handling, Time());
    keep({.begin = wait.begin,
          .end = end,
          .kind = Event::Kind::wait,
          .detail = static_cast<std::uint8_t>(wait.awaited)});
}

void Recorder::begin_frame(Event& event, Event::Kind kind, const Frame& frame) const noexcept {
    event.is_control = frame.lane != wire::Lane::messages;
    if (capacity_ == 0) return;
    Bytes body = frame.body;
    const std::optional<wire::Record> first = wire::take_record(body);
    event = {.begin = trace_time(),
             .peer = frame.peer.id,
             .bytes = frame.body.size(),
             .number = frame.sequence,
             .kind = kind,
             .detail = first ? static_cast<std::uint8_t>(first->header.kind) : std::uint8_t{0},
             .is_control = event.is_control};
}

void Recorder::end_frame(Event& event, std::uint32_t ControlFrames::* counter) {
    if (capacity_ == 0) return;
    if (event.is_control && !event.peer.is_connection()) event.number = (control_frames_[event.peer].*counter)++;
    event.end = trace_time();
    keep(event);
}

void Recorder::end_send() {
    if (!sending_.is_control) ++spent_.message_frames;
    end_frame(sending_, &ControlFrames::sent);
}

void Recorder::end_stall(Peer peer) {
    const auto stall = stalls_.extract(peer);
    if (stall.empty()) return;
    const Time end = trace_time();
    // All connections share one entry, because clients come and go without limit and memory must not grow with them.
    spent_.stalled[peer.is_connection() ? PeerTable::dynamic_peer(0) : peer] += end - stall.mapped();
    keep({.begin = stall.mapped(), .end = end, .peer = peer, .kind = Event::Kind::stall});
}

void Recorder::finish() {
    while (!stalls_.empty()) end_stall(stalls_.begin()->first);
    spent_.in_all = trace_time() - began_;
    if (dropped_ != 0)
        std::ranges::rotate(events_, events_.begin() + static_cast<std::ptrdiff_t>(dropped_ % capacity_));
}

}  // namespace weft::detail
