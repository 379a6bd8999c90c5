#pragma once

#include "progress/biased_lock.hpp"

#include <atomic>
#include <mutex>
#include <thread>
#include <utility>

namespace weft::detail {

inline void relax_cpu() noexcept {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

/// The lock of a worker that is shared or has a progress thread. It is recursive, because handlers run under it and may
/// send. It is fair, because a thread that polls or sends in a loop would otherwise retake it before a waiter had
/// woken.
class WorkerLock {
public:
    void lock() {
        const std::thread::id self = std::this_thread::get_id();
        if (owner_.load(std::memory_order_relaxed) != self) {
            if (waiting_.load(std::memory_order_relaxed) != 0 || !mutex_.try_lock()) wait_for_turn();
            owner_.store(self, std::memory_order_relaxed);
        }
        ++depth_;
    }

    [[nodiscard]] bool is_held() const noexcept { return owner_.load(std::memory_order_relaxed) != std::thread::id(); }

    /// It is not recursive, since a simulated rank and its helper share a thread.
    bool try_lock() {
        if (owner_.load(std::memory_order_relaxed) == std::this_thread::get_id() || !spin_for(mutex_)) return false;
        owner_.store(std::this_thread::get_id(), std::memory_order_relaxed);
        ++depth_;
        return true;
    }

    [[gnu::noinline]] void unlock() {
        if (--depth_ != 0) return;
        owner_.store({}, std::memory_order_relaxed);
        mutex_.unlock();
    }

private:
    [[gnu::noinline]] void wait_for_turn() {
        waiting_.fetch_add(1, std::memory_order_relaxed);
        acquire(queue_);
        acquire(mutex_);
        waiting_.fetch_sub(1, std::memory_order_relaxed);
        queue_.unlock();
    }

    static void acquire(std::mutex& mutex) {
        if (!spin_for(mutex)) mutex.lock();
    }

    static bool spin_for(std::mutex& mutex) {
        constexpr int spins = 128;  // about one turn of an idle worker
        for (int spin = 0; spin < spins; ++spin) {
            if (mutex.try_lock()) return true;
            relax_cpu();
        }
        return false;
    }

    std::mutex mutex_;
    std::mutex queue_;
    std::atomic<unsigned> waiting_ = 0;
    std::atomic<std::thread::id> owner_;
    unsigned depth_ = 0;
};

/// Releases whichever of its two locks a worker has taken.
class WorkerGuard {
public:
    WorkerGuard() noexcept = default;
    explicit WorkerGuard(BiasedLock& held) noexcept : biased_(&held) {}
    explicit WorkerGuard(WorkerLock& held) noexcept : plain_(&held) {}
    [[gnu::always_inline]] ~WorkerGuard() {
        if (biased_ != nullptr) [[likely]] {
            biased_->unlock();
        } else if (plain_ != nullptr) {
            plain_->unlock();
        }
    }
    WorkerGuard(WorkerGuard&& other) noexcept
        : biased_(std::exchange(other.biased_, nullptr)), plain_(std::exchange(other.plain_, nullptr)) {}
    WorkerGuard& operator=(WorkerGuard&&) = delete;

private:
    BiasedLock* biased_ = nullptr;
    WorkerLock* plain_ = nullptr;
};

}  // namespace weft::detail
