#pragma once

#include "base/file_descriptor.hpp"
#include "progress/simulation_hooks.hpp"

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>

namespace weft::detail {

/// Wakes the threads that sleep on a worker. It has its own eventfds, because an `fi_cq_signal` that comes just before
/// `fi_trywait` is lost.
///
/// To sleep: read `generation()`, test the condition, `subscribe()`, and sleep only if the generation is unchanged.
class Sleepers {
public:
    class Doorbell {
    public:
        Doorbell();
        [[nodiscard]] int descriptor() const noexcept { return event_.get(); }

    private:
        friend class Sleepers;
        enum class State : std::uint8_t { unused, waiting, rung };
        FileDescriptor event_;
        State state_ = State::unused;
    };

    /// The first doorbell is created here, so that a shortage of file descriptors shows at start-up.
    Sleepers() {
        if (simulator == nullptr) doorbells_.emplace_back();
    }

    [[nodiscard]] std::uint64_t generation() const noexcept { return generation_.load(); }
    /// Rings every subscribed doorbell. Any thread may call it, without the worker's lock.
    void wake() noexcept;

    Doorbell& subscribe();
    void unsubscribe(Doorbell& doorbell) noexcept { reset(doorbell, Doorbell::State::unused); }

    /// Clears the doorbell and keeps it subscribed.
    void rearm(Doorbell& doorbell) noexcept { reset(doorbell, Doorbell::State::waiting); }

private:
    void reset(Doorbell& doorbell, Doorbell::State state) noexcept;

    std::atomic<std::uint64_t> generation_ = 0;
    std::atomic<unsigned> waiting_ = 0;
    SimulationHooks* simulator_ = simulator;
    std::mutex mutex_;
    std::deque<Doorbell> doorbells_;
};

}  // namespace weft::detail
