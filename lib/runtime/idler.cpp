#include "runtime/idler.hpp"

#include <poll.h>

#include <algorithm>
#include <array>
#include <memory_resource>
#include <thread>
#include <vector>

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

// Waking costs tens of microseconds, so a round trip over tcp is spun out, and a few more are waited out by yielding.
constexpr Clock::duration spin_time = 50us;
constexpr Clock::duration yield_time = 500us;
constexpr unsigned spins_between_clock_reads = 64;

/// A bell on each worker, for one sleep.
class Enlistment {
public:
    Enlistment(Workers workers, std::pmr::memory_resource* memory) : workers_(workers), bells_(memory) {
        bells_.reserve(workers.size());
    }
    ~Enlistment() {
        for (std::size_t index = 0; index < bells_.size(); ++index) sleepers(index).dismiss(*bells_[index]);
    }
    Enlistment(const Enlistment&) = delete;
    Enlistment& operator=(const Enlistment&) = delete;

    int enlist_next() { return bells_.emplace_back(&sleepers(bells_.size()).enlist())->descriptor(); }

private:
    Sleepers& sleepers(std::size_t index) noexcept { return WorkerCore::of(*workers_[index]).sleepers(); }

    Workers workers_;
    std::pmr::vector<Sleepers::Bell*> bells_;
};

}  // namespace

// A nap adds at most an eighth to the time already waited. Even a full sleep ends now and then, since some providers
// make their connections only while they are polled.
Clock::duration longest_sleep(Rest rest, Clock::duration idle) noexcept {
    return rest == Rest::nap ? std::clamp<Clock::duration>(idle / 8, 10us, 20ms) : 100ms;
}

std::uint64_t generation_of(Workers workers) noexcept {
    std::uint64_t sum = 0;
    for (const Worker* const worker : workers) sum += WorkerCore::of(*worker).sleepers().generation();
    return sum;
}

void Idler::choose(std::uint64_t generation, Clock::time_point deadline) {
    if (patience_.mode == Wait::spin) {
        spins_ = spins_between_clock_reads;
        return;
    }
    const Clock::time_point now = Clock::now();
    if (!since_) since_ = now;
    const Clock::duration idle = now - *since_;
    if (world != nullptr) {
        sleep_in_simulation(generation, idle, deadline);
        return;
    }
    const bool adaptive = patience_.mode == Wait::adaptive;
    if (adaptive && idle < spin_time && !patience_.crowded) {
        spins_ = spins_between_clock_reads;
        return;
    }
    if (patience_.mode == Wait::yield || (adaptive && idle < yield_time)) {
        std::this_thread::yield();
    } else if (now < deadline) {
        sleep(generation, idle, deadline - now);
    }
}

void Idler::sleep(std::uint64_t generation, Clock::duration idle, Clock::duration left) {
    std::array<std::byte, 1024> room;  // NOLINT(cppcoreguidelines-pro-type-member-init): enough for 25 workers
    std::pmr::monotonic_buffer_resource memory(room.data(), room.size());
    std::pmr::vector<pollfd> descriptors(&memory);
    descriptors.reserve(4 * workers_.size());
    Enlistment enlistment(workers_, &memory);

    for (const Worker* const worker : workers_) {
        WorkerCore& core = WorkerCore::of(*worker);
        const Rest rest = core.prepare_to_sleep(caller_);
        if (rest == Rest::none) {
            if (patience_.crowded) std::this_thread::yield();
            return;
        }
        left = std::min(left, longest_sleep(rest, idle));
        descriptors.push_back({enlistment.enlist_next(), POLLIN, 0});
        if (!core.polls(caller_)) continue;
        left = std::clamp(core.next_alarm() - Clock::now(), Clock::duration(), left);
        for (const int descriptor : core.wait_descriptors()) descriptors.push_back({descriptor, POLLIN, 0});
        descriptors.push_back({core.switchboard().descriptor(), POLLIN, 0});
    }
    if (generation_of(workers_) != generation) return;
    const timespec timeout{0, std::chrono::nanoseconds(left).count()};
    if (ppoll(descriptors.data(), descriptors.size(), &timeout, nullptr) <= 0) return;
    // A peer's RMA wakes the transport and brings no event. Sleeping again at once would cost the peer a wake-up for
    // every few packets.
    const auto transport_woke = [&](const Worker* worker) {
        const std::span<const int> transport = WorkerCore::of(*worker).wait_descriptors();
        return std::any_of(descriptors.begin(), descriptors.end(), [&](const pollfd& each) {
            return each.revents != 0 && std::ranges::count(transport, each.fd) != 0;
        });
    };
    if (std::any_of(workers_.begin(), workers_.end(), transport_woke)) reset();
}

// A sleep has no other end than an event or a deadline, so a deadlock shows as the lack of anything to happen.
void Idler::sleep_in_simulation(std::uint64_t generation, Clock::duration idle, Clock::time_point deadline) {
    for (const Worker* const worker : workers_) {
        WorkerCore& core = WorkerCore::of(*worker);
        const Rest rest = core.prepare_to_sleep(caller_);
        if (rest == Rest::none) return;
        deadline = std::min(deadline, core.next_alarm());
        if (rest == Rest::nap) deadline = std::min(deadline, Clock::now() + longest_sleep(rest, idle));
    }
    if (generation_of(workers_) == generation) world->sleep_until(deadline);
}

}  // namespace weft::detail
