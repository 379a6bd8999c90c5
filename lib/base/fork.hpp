#pragma once

#include "base/linked_list.hpp"

#include <functional>

// A child of fork() inherits its parent's sockets. While it kept them open, the parent's peers would not notice the
// parent's death. So the child closes them before fork() returns.
namespace weft::detail {

/// A number that is greater in a child of `fork` than it was in its parent.
unsigned fork_depth() noexcept;

/// Makes every later child close the descriptor. Call `keep_on_fork` before closing it.
void close_on_fork(int descriptor);
void keep_on_fork(int descriptor) noexcept;

/// Runs a function in each child that is forked while it lives. The child's other threads are gone, so the function
/// may take no lock, and read only what they were not changing.
class ForkHook : public ListNode<ForkHook> {
public:
    explicit ForkHook(std::function<void()> function);
    ~ForkHook();
    ForkHook(const ForkHook&) = delete;
    ForkHook& operator=(const ForkHook&) = delete;

    void run() const { function_(); }

private:
    std::function<void()> function_;
};

}  // namespace weft::detail
