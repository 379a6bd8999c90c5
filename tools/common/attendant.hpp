#pragma once

#include "common/waiter.hpp"

#include <sched.h>

#include <functional>
#include <thread>

namespace tool {

/// A thread that has a worker to itself for as long as this lives. It does its work, and then goes on making progress,
/// since its peers may still need that. If it fails, the supervisor's wait throws the cause.
class Attendant {
public:
    Attendant(Waiter& own, Waiter& supervisor, std::function<void()> work = [] {});

    /// Ends the thread at its next wait.
    ~Attendant();
    Attendant(const Attendant&) = delete;
    Attendant& operator=(const Attendant&) = delete;

    void pin(const cpu_set_t& cpus);

private:
    void attend(Waiter& supervisor, const std::function<void()>& work);

    Waiter& own_;
    std::thread thread_;
};

}  // namespace tool
