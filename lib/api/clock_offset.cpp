#include "api/clock_offset.hpp"

#include "bootstrap/host.hpp"
#include "trace/event.hpp"

#include <algorithm>
#include <array>
#include <vector>

// No member leaves a barrier before every member has entered it. Each barrier therefore gives a lower and an upper
// bound on the offset between any two clocks, and the fastest of several barriers gives tight bounds.
namespace weft::detail {
namespace {

constexpr std::size_t barriers_for_offset = 32;

struct BarrierTimes {
    Time entered;
    Time left;
};

struct OffsetRange {
    void narrow(Time floor, Time ceiling) noexcept {
        least = std::max(least, floor);
        most = std::min(most, ceiling);
    }

    std::uint64_t clock = 0;
    Time least = Time::min();
    Time most = Time::max();
};

/// Runs one collective on all of this process's workers, without running any of the program's handlers. `assign(index)`
/// gives the arguments for each worker.
template <class Assign>
void run_without_handlers(Workers workers, Instant deadline, Assign assign) {
    std::vector<Request> requests(workers.size());
    for (std::size_t index = 0; index < workers.size(); ++index) {
        WorkerCore::of(*workers[index]).use([&](Engine& engine) {
            engine.modules().coll.post(0, assign(index), {requests[index], Origin::internal}).throw_if_failed();
        });
    }
    const auto is_pending = [](const Request& request) { return request.status().pending(); };
    // Poll as a progress thread does, because that leaves the program's handlers for later.
    WaitPolicy policy(workers, Caller::progress_thread, WorkerCore::of(*workers[0]).wait_settings());
    while (std::ranges::any_of(requests, is_pending)) {
        if (Clock::now() >= deadline) {
            fail(Code::timed_out, "some rank did not take part in aligning the clocks for WEFT_TRACE");
        }
        std::size_t events = 0;
        for (const Worker* const worker : workers)
            events += WorkerCore::of(*worker).turn(Caller::progress_thread, true);
        if (events != 0) {
            policy.reset();
        } else if (std::ranges::any_of(requests, is_pending)) {
            policy.idle(generation_of(workers), deadline);
        }
    }
    for (const Request& request : requests) request.status().throw_if_failed();
}

/// Broadcasts or gathers `mine`. Each worker's collective owns its buffer, since it may outlive a call that times out.
template <class Value>
std::vector<Value> share(Workers workers, Instant deadline, CollectiveKind kind, std::span<const Value> mine) {
    const std::size_t size = mine.size() * (kind == CollectiveKind::allgather ? workers[0]->size() : 1);
    std::shared_ptr<std::vector<Value>> copy;
    run_without_handlers(workers, deadline, [&](std::size_t index) {
        copy = std::make_shared<std::vector<Value>>(size);
        const std::span<Value> own = std::span(*copy).subspan(
            kind == CollectiveKind::allgather ? workers[index]->index() * mine.size() : 0, mine.size());
        std::ranges::copy(mine, own.begin());
        return CollectiveArgs{.kind = kind,
                              .input = std::as_bytes(own),
                              .output = std::as_writable_bytes(std::span(*copy)),
                              .keep = copy};
    });
    return *copy;
}

}  // namespace

ClockOffset measure_clock_offset(Workers workers) {
    const Instant deadline = deadline_after(WorkerCore::of(*workers[0]).wait_settings().job_close_timeout);
    std::array<BarrierTimes, barriers_for_offset> barriers{};
    for (BarrierTimes& barrier : barriers) {
        barrier.entered = trace_time();
        run_without_handlers(workers, deadline,
                             [](std::size_t /*index*/) { return CollectiveArgs{CollectiveKind::barrier}; });
        barrier.left = trace_time();
    }
    const std::vector<BarrierTimes> of_first =
        share<BarrierTimes>(workers, deadline, CollectiveKind::broadcast, barriers);
    OffsetRange own{clock_identity()};
    for (std::size_t index = 0; index < barriers.size(); ++index) {
        own.narrow(barriers[index].entered - of_first[index].left, barriers[index].left - of_first[index].entered);
    }

    // Ranks that share a clock must get the same offset, or a message between them might seem to arrive before it left.
    const std::vector<OffsetRange> all = share<OffsetRange>(workers, deadline, CollectiveKind::allgather, {&own, 1});
    if (own.clock == all[0].clock) return {barriers.back().left};
    for (const OffsetRange& other : all) {
        if (other.clock == own.clock) own.narrow(other.least, other.most);
    }
    const Time half = (own.most - own.least) / 2;
    return {barriers.back().left, own.least + half, std::chrono::abs(half) + Time(1)};
}

}  // namespace weft::detail
