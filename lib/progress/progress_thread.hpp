#pragma once

#include "progress/worker_core.hpp"

#include <atomic>
#include <future>
#include <thread>

namespace weft::detail {

/// A thread that makes progress on one worker. It stands back while the program is making progress itself.
class ProgressThread {
public:
    /// Returns once the thread is running. Throws if it cannot be started or pinned.
    ProgressThread(WorkerCore& core, const ThreadOptions& options);

    /// Stops and joins the thread.
    ~ProgressThread();

    ProgressThread(const ProgressThread&) = delete;
    ProgressThread& operator=(const ProgressThread&) = delete;

private:
    void run(std::promise<void> serving);
    void serve();

    WorkerCore& core_;
    ThreadOptions options_;
    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

}  // namespace weft::detail
