#pragma once

#include <atomic>
#include <mutex>

namespace weft::detail {

/// Whether `fence_all_threads` works here. An old kernel or a seccomp filter may refuse it.
bool can_fence_all_threads() noexcept;
/// Makes every thread of the process run a full memory fence, with `membarrier`.
void fence_all_threads() noexcept;

/// A recursive lock between a worker's owner, which takes it with plain loads and stores, and the helper thread, which
/// pays for both. The helper revokes the bias, and the owner takes it back when it next locks.
///
/// Each side stores its own flag and then loads the other's. The helper's `fence_all_threads` orders both pairs.
class BiasedLock {
public:
    /// Returns true if the helper has tried in vain to borrow the lock since the owner last took the bias back.
    [[nodiscard, gnu::always_inline]] bool lock() noexcept {
        const unsigned depth = depth_.load(std::memory_order_relaxed);
        depth_.store(depth + 1, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (!revoked_.load(std::memory_order_relaxed)) [[likely]] {
            return false;
        }
        return depth == 0 && take_back();
    }
    [[gnu::always_inline]] void unlock() noexcept {
        depth_.store(depth_.load(std::memory_order_relaxed) - 1, std::memory_order_release);
    }

    /// For the helper, and it never waits. The result is empty if the owner has the lock.
    [[nodiscard]] std::unique_lock<std::mutex> borrow() noexcept;
    /// Call while the lock is borrowed, if the helper could do its work.
    void note_served() noexcept { was_refused_ = false; }

    /// Keeps the helper out, for an owner that does not hold the lock.
    [[nodiscard]] std::unique_lock<std::mutex> exclude_helper() { return std::unique_lock(mutex_); }

    [[nodiscard]] bool is_held() const noexcept { return depth_.load(std::memory_order_relaxed) != 0; }
    /// Whether the owner has left the lock alone since it was last borrowed.
    [[nodiscard]] bool is_revoked() const noexcept { return revoked_.load(std::memory_order_relaxed); }

private:
    [[gnu::cold]] bool take_back() noexcept;

    std::atomic<unsigned> depth_ = 0;  // only the owner writes it
    std::atomic<bool> revoked_ = false;
    bool was_refused_ = false;
    std::mutex mutex_;
};

}  // namespace weft::detail
