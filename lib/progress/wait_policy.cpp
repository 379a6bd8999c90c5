#include "progress/wait_policy.hpp"

#include <poll.h>

#include <algorithm>
#include <array>
#include <memory_resource>
#include <thread>
#include <vector>

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

// Waking from a sleep costs tens of microseconds. So spin for about one round trip over tcp, and yield for a few more.
constexpr Clock::duration spin_time = 50us;
constexpr Clock::duration yield_time = 500us;

/// Tells the helper that the workers need no help, although they make no turns.
class Asleep {
public:
    explicit Asleep(Workers workers) noexcept : workers_(workers) {
        for (const Worker* const worker : workers_) ++WorkerCore::of(*worker).sleeping_pollers;
    }
    ~Asleep() {
        for (const Worker* const worker : workers_) --WorkerCore::of(*worker).sleeping_pollers;
    }
    Asleep(const Asleep&) = delete;
    Asleep& operator=(const Asleep&) = delete;

private:
    Workers workers_;
};

/// Holds a doorbell on each worker for the length of one sleep.
class DoorbellGuard {
public:
    DoorbellGuard(Workers workers, std::pmr::memory_resource* memory) : workers_(workers), doorbells_(memory) {
        doorbells_.reserve(workers.size());
    }
    ~DoorbellGuard() {
        for (std::size_t index = 0; index < doorbells_.size(); ++index) sleepers(index).unsubscribe(*doorbells_[index]);
    }
    DoorbellGuard(const DoorbellGuard&) = delete;
    DoorbellGuard& operator=(const DoorbellGuard&) = delete;

    int subscribe_next() { return doorbells_.emplace_back(&sleepers(doorbells_.size()).subscribe())->descriptor(); }

private:
    Sleepers& sleepers(std::size_t index) noexcept { return WorkerCore::of(*workers_[index]).sleepers(); }

    Workers workers_;
    std::pmr::vector<Sleepers::Doorbell*> doorbells_;
};

}  // namespace

// A nap adds at most an eighth to the time already waited. Even a full sleep is bounded, because some providers
// establish their connections only while they are polled.
Clock::duration longest_sleep(Idle rest, Clock::duration idle) noexcept {
    return rest == Idle::nap ? std::clamp<Clock::duration>(idle / 8, 10us, 20ms) : 100ms;
}

std::uint64_t generation_of(Workers workers) noexcept {
    std::uint64_t sum = 0;
    for (const Worker* const worker : workers) sum += WorkerCore::of(*worker).sleepers().generation();
    return sum;
}

void WaitPolicy::choose(std::uint64_t generation, Clock::time_point deadline) {
    if (wait_settings_.mode == Wait::spin) {
        spins_ = spins_between_clock_reads;
        return;
    }
    const Clock::time_point now = Clock::now();
    if (!since_) since_ = now;
    const Clock::duration idle = now - *since_;
    if (simulator != nullptr) {
        sleep_in_simulation(generation, idle, deadline);
        return;
    }
    const bool adaptive = wait_settings_.mode == Wait::adaptive;
    if (adaptive && idle < spin_time && !wait_settings_.oversubscribed) {
        spins_ = spins_between_clock_reads;
        return;
    }
    if (wait_settings_.mode == Wait::yield || (adaptive && idle < yield_time)) {
        std::this_thread::yield();
    } else if (now < deadline) {
        sleep(generation, idle, deadline - now);
    }
}

void WaitPolicy::sleep(std::uint64_t generation, Clock::duration idle, Clock::duration left) {
    std::array<std::byte, 1024> room;  // NOLINT(cppcoreguidelines-pro-type-member-init): enough for 25 workers
    std::pmr::monotonic_buffer_resource memory(room.data(), room.size());
    std::pmr::vector<pollfd> descriptors(&memory);
    descriptors.reserve(4 * workers_.size());
    DoorbellGuard doorbells(workers_, &memory);

    for (const Worker* const worker : workers_) {
        WorkerCore& core = WorkerCore::of(*worker);
        const Idle rest = core.prepare_to_sleep(caller_);
        if (rest == Idle::poll) {
            if (wait_settings_.oversubscribed) std::this_thread::yield();
            return;
        }
        left = std::min(left, longest_sleep(rest, idle));
        descriptors.push_back({doorbells.subscribe_next(), POLLIN, 0});
        if (!core.polls(caller_)) continue;
        left = std::clamp(core.next_alarm() - Clock::now(), Clock::duration(), left);
        for (const int descriptor : core.wait_descriptors()) descriptors.push_back({descriptor, POLLIN, 0});
        descriptors.push_back({core.connection_manager().descriptor(), POLLIN, 0});
    }
    if (generation_of(workers_) != generation) return;
    const timespec timeout{0, std::chrono::nanoseconds(left).count()};
    const Asleep asleep(workers_);
    if (ppoll(descriptors.data(), descriptors.size(), &timeout, nullptr) <= 0) return;
    // A peer's RMA wakes the transport without producing an event. Go back to spinning, or the peer would wait for a
    // wake-up every few packets.
    const auto transport_woke = [&](const Worker* worker) {
        const std::span<const int> transport = WorkerCore::of(*worker).wait_descriptors();
        return std::any_of(descriptors.begin(), descriptors.end(), [&](const pollfd& each) {
            return each.revents != 0 && std::ranges::count(transport, each.fd) != 0;
        });
    };
    if (std::any_of(workers_.begin(), workers_.end(), transport_woke)) reset();
}

// A simulated sleep ends only with an event or a deadline, so the simulator sees a deadlock as an empty event queue.
void WaitPolicy::sleep_in_simulation(std::uint64_t generation, Clock::duration idle, Clock::time_point deadline) {
    for (const Worker* const worker : workers_) {
        WorkerCore& core = WorkerCore::of(*worker);
        const Idle rest = core.prepare_to_sleep(caller_);
        if (rest == Idle::poll) return;
        deadline = std::min(deadline, core.next_alarm());
        if (rest == Idle::nap) deadline = std::min(deadline, Clock::now() + longest_sleep(rest, idle));
    }
    if (generation_of(workers_) != generation) return;
    const Asleep asleep(workers_);
    simulator->sleep_until(deadline);
}

}  // namespace weft::detail
