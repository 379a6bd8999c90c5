#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace weft::detail {

/// A stack on which a function runs a part at a time. It must have returned before this is destroyed, and not throw.
class Fiber {
public:
    /// Throws if there is no memory for the stack.
    Fiber(std::size_t stack_size, std::function<void()> body);
    ~Fiber();
    Fiber(const Fiber&) = delete;
    Fiber& operator=(const Fiber&) = delete;

    /// Runs it until it suspends itself or returns.
    void resume();
    void suspend();

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace weft::detail
