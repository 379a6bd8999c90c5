#pragma once

#include "runtime/worker_core.hpp"

#include <atomic>
#include <future>
#include <thread>

namespace weft::detail {

class ProgressThread {
public:
    /// Returns once the thread serves. Throws if it cannot be started or pinned.
    ProgressThread(WorkerCore& core, const ThreadOptions& options);

    /// Returns once the thread has left.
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
