#pragma once

#include "common/descriptor.hpp"

#include <cstddef>
#include <deque>
#include <string>
#include <utility>

namespace tool::run {

/// The queue of text for weft-run's standard output and error. There is one queue, so that lines stay whole when both
/// are the same file. It is written a little at a time, so that a stalled reader cannot block the supervisor.
class Output {
public:
    void add(int target, std::string text);

    /// The descriptor to write to next, or -1.
    [[nodiscard]] int waiting_for() const noexcept { return queue_.empty() ? -1 : queue_.front().first; }

    /// Does not block once `waiting_for()` is writable.
    void write_some();
    void write_all();

    /// While the queue is full the ranks' pipes are not read, which slows the ranks down.
    [[nodiscard]] bool full() const noexcept;

    /// Whether a write has failed.
    [[nodiscard]] bool broken() const noexcept { return broken_; }

private:
    std::deque<std::pair<int, std::string>> queue_;
    std::size_t written_ = 0;  // of the first
    std::size_t size_ = 0;
    bool broken_ = false;
};

/// Forwards one rank's standard output or error, in whole lines.
class LineRelay {
public:
    LineRelay(Descriptor source, int target) noexcept : source_(std::move(source)), target_(target) {}

    [[nodiscard]] int source() const noexcept { return source_.get(); }

    /// Call when the source is readable.
    void read_some(Output& output);

    /// Takes what is in the pipe now, without waiting for more.
    void drain(Output& output);

    /// Ends a last line that has no newline, which would otherwise run into another rank's.
    void close(Output& output);

private:
    Descriptor source_;
    int target_;
    std::string partial_;
};

}  // namespace tool::run
