#pragma once

#include "common/waiter.hpp"

#include <sched.h>

#include <functional>
#include <thread>

namespace tool {

/// A thread that owns a worker for the lifetime of this object. After `work` returns it keeps making progress, since
/// its peers may still depend on that. If it fails, the supervisor's current or next wait throws the exception.
class WorkerThread {
public:
    WorkerThread(Waiter& own, Waiter& supervisor, std::function<void()> work = [] {});

    /// Stops the thread at its next wait, and joins it.
    ~WorkerThread();
    WorkerThread(const WorkerThread&) = delete;
    WorkerThread& operator=(const WorkerThread&) = delete;

    void pin(const cpu_set_t& cpus);

private:
    void run(Waiter& supervisor, const std::function<void()>& work);

    Waiter& own_;
    std::thread thread_;
};

}  // namespace tool
