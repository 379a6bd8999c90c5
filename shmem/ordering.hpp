#pragma once

#include "symmetric_memory.hpp"

#include <weft/worker.hpp>

#include <atomic>
#include <cstdint>

namespace weft::shmem {

/// Fence and quiet. weft orders its own operations, but this library reaches a local PE's heap by plain stores. Those
/// must not overtake what weft is still carrying to that local PE, such as a put to one of its global variables.
class Ordering {
public:
    Ordering(Worker& worker, bool has_threads) noexcept : worker_(worker), must_wait_(has_threads) {}

    /// Whether a write to a mapped copy may be a plain store now.
    [[nodiscard]] bool allows_store(const Copy& copy) const noexcept {
        return !is_behind_fence_.load(std::memory_order_relaxed) || !copy.is_local;
    }

    /// Call after weft has accepted a put or an atomic.
    void note_write(const Copy& copy) {
        if (copy.is_local) ++writes_;
        // The write that follows a fence is usually a flag that its target waits for, so it is not kept for packing.
        if (follows_fence_.load(std::memory_order_relaxed)) [[unlikely]] {
            follows_fence_.store(false, std::memory_order_relaxed);
            worker_.push();
        }
    }

    /// The program has a pointer to a local PE's memory, and stores through that cannot be held back.
    void note_pointer() {
        must_wait_.store(true, std::memory_order_relaxed);
        if (is_behind_fence_.load(std::memory_order_relaxed)) quiet();
    }

    void fence() {
        worker_.fence();
        follows_fence_.store(true, std::memory_order_relaxed);
        if (writes_ == completed_writes_) return;
        must_wait_.load(std::memory_order_relaxed) ? quiet() : is_behind_fence_.store(true, std::memory_order_relaxed);
    }

    void quiet() {
        const std::uint64_t writes = writes_;
        worker_.flush();
        if (nonblocking.errors() != 0) nonblocking.status().throw_if_failed();
        if (completed_writes_ != writes) completed_writes_ = writes;
        is_behind_fence_.store(false, std::memory_order_relaxed);
        follows_fence_.store(true, std::memory_order_relaxed);
    }

    /// The completion of every non-blocking operation.
    Counter nonblocking;

private:
    Worker& worker_;
    std::atomic<bool> is_behind_fence_ = false;  // writes to local PEs then go through weft, until the next quiet
    std::atomic<bool> follows_fence_ = false;
    std::atomic<bool> must_wait_;
    std::atomic<std::uint64_t> writes_ = 0;  // through weft, to local PEs
    std::atomic<std::uint64_t> completed_writes_ = 0;
};

}  // namespace weft::shmem
