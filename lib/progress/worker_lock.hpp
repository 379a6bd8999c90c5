#pragma once

#include "base/biased_lock.hpp"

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
        constexpr int spins = 128;  // about one turn of an idle worker
        for (int spin = 0; spin < spins; ++spin) {
            if (mutex.try_lock()) return;
            relax_cpu();
        }
        mutex.lock();
    }

    std::mutex mutex_;
    std::mutex queue_;
    std::atomic<unsigned> waiting_ = 0;
    std::atomic<std::thread::id> owner_;
    unsigned depth_ = 0;
};

/// Releases the engine's lock, and then the `WorkerLock` if that was taken.
class WorkerGuard {
public:
    WorkerGuard() noexcept = default;
    explicit WorkerGuard(BiasedLock& biased, WorkerLock* plain = nullptr) noexcept : biased_(&biased), plain_(plain) {}
    [[gnu::always_inline]] ~WorkerGuard() {
        if (biased_ != nullptr) biased_->unlock();
        if (plain_ != nullptr) [[unlikely]] {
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
