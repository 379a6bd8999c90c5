#include "support/long_sleeps.hpp"

#include <dlfcn.h>
#include <poll.h>
#include <sys/timerfd.h>

#include <atomic>

namespace test {
namespace {

std::atomic<int> long_sleeps_wanted = 0;
std::atomic<std::uint64_t> long_sleeps_begun = 0;

// Shorter sleeps are how weft polls a provider that cannot wake it, and stay as they are.
timespec lengthened(const timespec& time) {
    constexpr long longest_poll_interval_ns = 20'000'000;
    if (long_sleeps_wanted == 0 || (time.tv_sec == 0 && time.tv_nsec <= longest_poll_interval_ns)) return time;
    ++long_sleeps_begun;
    return {LongSleeps::length.count(), 0};
}

}  // namespace

LongSleeps::LongSleeps() {
    ++long_sleeps_wanted;
}

LongSleeps::~LongSleeps() {
    --long_sleeps_wanted;
}

std::uint64_t LongSleeps::begun() {
    return long_sleeps_begun;
}

}  // namespace test

// These take the place of the C library's: a wait sleeps in the first, and a worker's descriptor has the second.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved
extern "C" int ppoll(pollfd* descriptors, nfds_t count, const timespec* timeout, const sigset_t* mask) {
    using Function = int(pollfd*, nfds_t, const timespec*, const sigset_t*);
    static auto* const real = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, "ppoll"));
    if (timeout == nullptr) return real(descriptors, count, nullptr, mask);
    const timespec longer = test::lengthened(*timeout);
    return real(descriptors, count, &longer, mask);
}

extern "C" int timerfd_settime(int timer, int flags, const itimerspec* time, itimerspec* previous) noexcept {
    using Function = int(int, int, const itimerspec*, itimerspec*);
    static auto* const real = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, "timerfd_settime"));
    if (flags != 0) return real(timer, flags, time, previous);
    const itimerspec longer{time->it_interval, test::lengthened(time->it_value)};
    return real(timer, flags, &longer, previous);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
