#pragma once

#include <chrono>
#include <cstdint>

namespace test {

/// weft ends every sleep after a fraction of a second, which turns a lost wake-up into a delay that a busy machine
/// could also cause. While this lives, each such sleep in the process lasts `length` unless something wakes it.
class LongSleeps {
public:
    static constexpr std::chrono::seconds length{30};

    LongSleeps();
    ~LongSleeps();
    LongSleeps(const LongSleeps&) = delete;
    LongSleeps& operator=(const LongSleeps&) = delete;

    /// How many sleeps have been made longer so far, on any thread.
    [[nodiscard]] static std::uint64_t begun();
};

}  // namespace test
