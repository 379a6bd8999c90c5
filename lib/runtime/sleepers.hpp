#pragma once

#include "base/file_descriptor.hpp"
#include "runtime/world.hpp"

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>

namespace weft::detail {

/// Wakes the threads that sleep on a worker. It has eventfds of its own, since `fi_cq_signal` is lost if it comes just
/// before `fi_trywait`.
///
/// To sleep: read `generation()`, test the condition, `enlist()`, and sleep only if the generation is unchanged.
class Sleepers {
public:
    class Bell {
    public:
        Bell();
        [[nodiscard]] int descriptor() const noexcept { return event_.get(); }

    private:
        friend class Sleepers;
        enum class State : std::uint8_t { unused, waiting, rung };
        FileDescriptor event_;
        State state_ = State::unused;
    };

    /// The first bell is made now, so that a lack of descriptors shows at start-up.
    Sleepers() {
        if (world == nullptr) bells_.emplace_back();
    }

    [[nodiscard]] std::uint64_t generation() const noexcept { return generation_.load(); }
    void wake() noexcept;

    Bell& enlist();
    void dismiss(Bell& bell) noexcept { reset(bell, Bell::State::unused); }

    /// Silences the bell and keeps it enlisted.
    void renew(Bell& bell) noexcept { reset(bell, Bell::State::waiting); }

private:
    void reset(Bell& bell, Bell::State state) noexcept;

    std::atomic<std::uint64_t> generation_ = 0;
    std::atomic<unsigned> waiting_ = 0;
    World* world_ = world;
    std::mutex mutex_;
    std::deque<Bell> bells_;
};

}  // namespace weft::detail
