#pragma once

#include "progress/helper.hpp"

#include <poll.h>

#include <atomic>
#include <thread>
#include <vector>

namespace weft::detail {

/// A runtime's helper thread. It sleeps, and gives turns to the workers that the program is not driving, so that what
/// they have accepted leaves and their peers are served. It runs none of the program's code.
class HelperThread {
public:
    /// Throws if the thread cannot be started.
    explicit HelperThread(std::vector<Helper> helpers);
    /// Joins the thread, which takes a few milliseconds.
    ~HelperThread();
    HelperThread(const HelperThread&) = delete;
    HelperThread& operator=(const HelperThread&) = delete;

private:
    void run() noexcept;
    Instant visit_all();
    void sleep_until(Instant time);

    std::vector<Helper> helpers_;
    std::vector<pollfd> descriptors_;
    std::vector<Helper*> watchers_;  // of each descriptor
    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

}  // namespace weft::detail
