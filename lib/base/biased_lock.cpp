#include "base/biased_lock.hpp"

#include <utility>

namespace weft::detail {

std::unique_lock<std::mutex> BiasedLock::borrow(void (*fence_all_threads)()) noexcept {
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return {};
    was_refused_ = true;
    if (!revoked_.exchange(true)) fence_all_threads();
    if (depth_.load(std::memory_order_acquire) != 0) return {};
    return lock;
}

bool BiasedLock::take_back() noexcept {
    const std::scoped_lock lock(mutex_);
    revoked_.store(!may_bias_, std::memory_order_relaxed);
    is_unused_.store(false, std::memory_order_relaxed);
    return std::exchange(was_refused_, false);
}

}  // namespace weft::detail
