#pragma once

#include "base/file_descriptor.hpp"
#include "runtime/idler.hpp"
#include "runtime/worker_core.hpp"

namespace weft::detail {

/// One descriptor for the program's event loop, over everything that a sleep inside weft would watch: the transport,
/// the sockets of connections, a bell, and a timer for when there is nothing to watch or something to try again.
class EventDescriptor {
public:
    explicit EventDescriptor(WorkerCore& core);

    [[nodiscard]] int get() const noexcept { return epoll_.get(); }
    bool arm();

private:
    WorkerCore& core_;
    FileDescriptor epoll_;
    FileDescriptor timer_;
    Sleepers::Bell& bell_;
    std::uint64_t generation_seen_ = 0;  // so that a wake between two armings is not lost
    std::uint64_t events_seen_ = 0;
    Clock::time_point idle_since_ = Clock::now();
};

}  // namespace weft::detail
