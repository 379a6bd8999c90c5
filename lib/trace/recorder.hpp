#pragma once

#include "base/biased_lock.hpp"
#include "engine/channel/observer.hpp"
#include "trace/event.hpp"

#include <weft/detail/payload.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

namespace weft::detail {

/// Where a worker's time went.
struct TimeSpent {
    Time in_all{};
    std::array<Time, kinds_of_wait> waiting{};  // less the handlers that ran meanwhile
    Time handling{};
    std::map<HandlerId, Time> by_handler;
    std::map<Peer, Time> stalled;      // all connections count as one
    std::uint64_t message_frames = 0;  // that were sent
};

/// Times what one worker does, and keeps its latest events. It is used under the worker's lock.
class Recorder final : public Observer {
public:
    /// `memory` is the number of bytes for events. With 0 it keeps only the totals.
    Recorder(std::size_t memory, BiasedLock& lock);
    Recorder(const Recorder&) = delete;
    Recorder& operator=(const Recorder&) = delete;
    ~Recorder() = default;

    /// Wraps a handler so that it is timed. The result must not be called after this recorder is destroyed.
    std::unique_ptr<Handler> watch(std::uint32_t subject, std::unique_ptr<Handler> handler);

    struct Wait {
        Awaited awaited;
        Time begin;
        Time handling_before;
    };
    [[nodiscard]] Wait begin_wait(Awaited awaited) const noexcept { return {awaited, trace_time(), spent_.handling}; }
    void end_wait(const Wait& wait) noexcept;

    void begin_send(const Frame& frame) noexcept override { begin_frame(sending_, Event::Kind::send, frame); }
    void end_send() override;
    void begin_receive(const Frame& frame) noexcept override {
        begin_frame(receiving_[receives_++], Event::Kind::receive, frame);
    }
    void end_receive() override { end_frame(receiving_[--receives_], &ControlFrames::received); }
    void begin_stall(Peer peer) override { stalls_.try_emplace(peer, trace_time()); }
    void end_stall(Peer peer) override;

    /// Ends the stalls that are still open, and sorts the events by the time at which they ended.
    void finish();

    [[nodiscard]] const TimeSpent& spent() const noexcept { return spent_; }
    [[nodiscard]] const std::vector<Event>& events() const noexcept { return events_; }
    [[nodiscard]] std::uint64_t dropped() const noexcept { return dropped_; }

private:
    class WatchedHandler;

    struct ControlFrames {
        std::uint32_t sent = 0;
        std::uint32_t received = 0;
    };

    void begin_frame(Event& event, Event::Kind kind, const Frame& frame) const noexcept;
    void end_frame(Event& event, std::uint32_t ControlFrames::* counter);
    void keep(Event event) noexcept;

    BiasedLock& lock_;
    std::size_t capacity_;
    std::vector<Event> events_;  // a ring once it is full
    std::uint64_t dropped_ = 0;
    Time began_ = trace_time();
    TimeSpent spent_;
    Event sending_;
    std::array<Event, 2> receiving_;  // the second is for a nested turn
    std::size_t receives_ = 0;
    std::unordered_map<Peer, Time> stalls_;
    std::unordered_map<Peer, ControlFrames> control_frames_;  // they have no number on the wire
};

}  // namespace weft::detail
