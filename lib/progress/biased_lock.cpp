#include "progress/biased_lock.hpp"

#include "progress/simulation_hooks.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

namespace weft::detail {

bool can_fence_all_threads() noexcept {
    return simulator != nullptr || syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

void fence_all_threads() noexcept {
    if (simulator == nullptr) syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
}

std::unique_lock<std::mutex> BiasedLock::borrow() noexcept {
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return {};
    was_refused_ = true;
    if (!revoked_.exchange(true)) fence_all_threads();
    if (depth_.load(std::memory_order_acquire) != 0) return {};
    return lock;
}

bool BiasedLock::take_back() noexcept {
    const std::scoped_lock lock(mutex_);
    revoked_.store(false, std::memory_order_relaxed);
    return std::exchange(was_refused_, false);
}

}  // namespace weft::detail
