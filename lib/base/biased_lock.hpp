#pragma once

#include <atomic>
#include <mutex>

namespace weft::detail {

/// A recursive lock between a worker's owner, which takes it with plain loads and stores, and the helper thread, which
/// pays for both. The helper revokes the bias, and the owner takes it back when it next locks.
///
/// Each side stores its own flag and then loads the other's. A fence on all threads, which the helper makes, orders
/// both pairs.
class BiasedLock {
public:
    /// The owner lets go of the lock for as long as this lives, however often it has taken it.
    class Released {
    public:
        [[gnu::always_inline]] explicit Released(BiasedLock& lock) noexcept
            : lock_(lock), depth_(lock.depth_.load(std::memory_order_relaxed)) {
            lock.depth_.store(0, std::memory_order_release);
        }
        [[gnu::always_inline]] ~Released() {
            if (lock_.is_revoked_at(depth_)) lock_.take_back();
        }
        Released(const Released&) = delete;
        Released& operator=(const Released&) = delete;

    private:
        BiasedLock& lock_;
        unsigned depth_;
    };

    /// For a process that cannot fence all threads. The owner then goes through the mutex each time.
    void forbid_bias() noexcept {
        may_bias_ = false;
        revoked_ = true;
    }

    /// Returns true if the helper has tried in vain to borrow the lock since the owner last took the bias back.
    [[gnu::always_inline]] bool lock() noexcept {
        const unsigned depth = depth_.load(std::memory_order_relaxed);
        return is_revoked_at(depth + 1) && depth == 0 && take_back();
    }
    [[gnu::always_inline]] void unlock() noexcept {
        depth_.store(depth_.load(std::memory_order_relaxed) - 1, std::memory_order_release);
    }

    /// For the helper, and it never waits. The result is empty if the owner has the lock.
    [[nodiscard]] std::unique_lock<std::mutex> borrow(void (*fence_all_threads)()) noexcept;
    /// Call while the lock is borrowed, if the helper could do its work.
    void note_served() noexcept {
        was_refused_ = false;
        is_unused_.store(true, std::memory_order_relaxed);
    }

    [[nodiscard]] bool is_held() const noexcept { return depth_.load(std::memory_order_relaxed) != 0; }
    /// Whether the owner has left the lock alone since the helper last did its work.
    [[nodiscard]] bool is_unused() const noexcept { return is_unused_.load(std::memory_order_relaxed); }

private:
    /// Sets the depth, and then looks at the helper's flag.
    [[gnu::always_inline]] bool is_revoked_at(unsigned depth) noexcept {
        depth_.store(depth, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        return revoked_.load(std::memory_order_relaxed);
    }
    [[gnu::cold]] bool take_back() noexcept;

    std::atomic<unsigned> depth_ = 0;  // only the owner writes it
    std::atomic<bool> revoked_ = false;
    std::atomic<bool> is_unused_ = false;
    bool may_bias_ = true;
    bool was_refused_ = false;
    std::mutex mutex_;
};

}  // namespace weft::detail
