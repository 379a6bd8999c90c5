#pragma once

#include "base/file_descriptor.hpp"
#include "progress/wait_policy.hpp"
#include "progress/worker_core.hpp"

namespace weft::detail {

/// The one file descriptor that a program's own event loop watches. It is an epoll set of everything that a sleep
/// inside weft would watch: the transport, the control sockets, a doorbell, and a timer for deadlines, retries and
/// transports that have no descriptor.
class EventDescriptor {
public:
    explicit EventDescriptor(WorkerCore& core);

    [[nodiscard]] int get() const noexcept { return epoll_.get(); }
    /// Implements `Worker::arm`. Returns false if there is work to do, so that the caller must not sleep.
    bool arm();

private:
    WorkerCore& core_;
    FileDescriptor epoll_;
    FileDescriptor timer_;
    Sleepers::Doorbell& doorbell_;
    std::uint64_t generation_seen_ = 0;  // detects a wake-up that came between two calls of `arm`
    std::uint64_t events_seen_ = 0;
    Clock::time_point idle_since_ = Clock::now();
};

}  // namespace weft::detail
