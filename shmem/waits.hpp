#pragma once

#include "pe.hpp"

#include <shmem.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <random>

// Waiting for, and testing, variables of this PE.
namespace weft::shmem {

/// A store by a local PE or by another thread wakes nobody, so weft's wait is cut short to look again. That adds at
/// most an eighth to the time already waited.
template <class Predicate>
void wait_for(Pe& pe, Predicate holds) {
    using namespace std::chrono_literals;
    for (Timeout waited{}, step = 200us; !pe.worker.wait_until(holds, step); waited += step)
        step = std::clamp<Timeout>(waited / 8, 200us, 10ms);
}

enum class Patience : bool { test, wait };

/// Variables, and what each is compared with.
template <class T>
struct Watched {
    [[nodiscard]] bool includes(std::size_t index) const noexcept { return status == nullptr || status[index] == 0; }
    [[nodiscard]] bool is_empty() const noexcept {
        return count == 0 || (status != nullptr && std::find(status, status + count, 0) == status + count);
    }

    [[nodiscard]] bool accepts(T found, std::size_t index) const noexcept {
        const T wanted = values != nullptr ? values[index] : value;
        switch (comparison) {
            case SHMEM_CMP_EQ: return found == wanted;
            case SHMEM_CMP_NE: return found != wanted;
            case SHMEM_CMP_GT: return found > wanted;
            case SHMEM_CMP_GE: return found >= wanted;
            case SHMEM_CMP_LT: return found < wanted;
            default: return found <= wanted;
        }
    }
    [[nodiscard]] T load(std::size_t index) const noexcept { return std::atomic_ref(variables[index]).load(); }
    [[nodiscard]] bool holds(std::size_t index) const noexcept {
        return includes(index) && accepts(load(index), index);
    }

    /// Returns `condition()`, after progress if that is false at first.
    template <class Condition>
    bool look(Routine routine, Patience patience, Condition condition) const noexcept {
        if (comparison < SHMEM_CMP_EQ || comparison > SHMEM_CMP_LE)
            fail(routine, "there is no comparison ", comparison);
        return run(routine, [&](Pe& pe) {
            if (condition()) {
                pe.worker.push();
                pe.note_poll();
                return true;
            }
            patience == Patience::wait ? wait_for(pe, condition) : static_cast<void>(pe.worker.progress());
            return patience == Patience::wait || condition();
        });
    }

    T* variables = nullptr;
    std::size_t count = 1;
    const int* status = nullptr;
    int comparison = SHMEM_CMP_EQ;
    T value = {};
    const T* values = nullptr;  // if not null, one for each variable
};

template <class T>
[[gnu::noinline]] bool all_hold(Routine routine, Patience patience, const Watched<T>& set) noexcept {
    std::size_t next = 0;
    return set.look(routine, patience, [&] {
        while (next < set.count && (!set.includes(next) || set.holds(next))) ++next;
        return next == set.count;
    });
}

/// The search starts at a random place, since repeated calls must find every variable that holds.
template <class T>
[[gnu::noinline]] std::size_t find_any(Routine routine, Patience patience, const Watched<T>& set) noexcept {
    thread_local std::minstd_rand random;  // NOLINT(cert-msc32-c, cert-msc51-cpp, bugprone-random-generator-seed)
    if (set.is_empty()) return SIZE_MAX;
    std::size_t index = random() % set.count;
    const bool is_found = set.look(routine, patience, [&] {
        for (std::size_t left = set.count; left != 0; --left, index = index + 1 == set.count ? 0 : index + 1) {
            if (set.holds(index)) return true;
        }
        return false;
    });
    return is_found ? index : SIZE_MAX;
}

template <class T>
[[gnu::noinline]] std::size_t find_some(Routine routine, Patience patience, const Watched<T>& set,
                                        std::size_t* indices) noexcept {
    if (set.is_empty()) return 0;
    std::size_t found = 0;
    set.look(routine, patience, [&] {
        found = 0;
        for (std::size_t index = 0; index < set.count; ++index) {
            if (set.holds(index)) indices[found++] = index;
        }
        return found != 0;
    });
    return found;
}

/// Returns the value that ended the wait.
template <class T>
[[gnu::noinline]] T wait_for_value(Routine routine, const Watched<T>& one) noexcept {
    T found{};
    one.look(routine, Patience::wait, [&] { return one.accepts(found = one.load(0), 0); });
    return found;
}

}  // namespace weft::shmem
