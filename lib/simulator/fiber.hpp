#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace weft::detail {

/// A function with its own stack, which can be suspended and resumed. The function must not throw, and must have
/// returned before the fiber is destroyed.
class Fiber {
public:
    /// Throws if there is no memory for the stack.
    Fiber(std::size_t stack_size, std::function<void()> body);
    ~Fiber();
    Fiber(const Fiber&) = delete;
    Fiber& operator=(const Fiber&) = delete;

    /// Runs the function until it suspends itself or returns.
    void resume();
    void suspend();

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace weft::detail
