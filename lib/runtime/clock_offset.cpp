#include "runtime/clock_offset.hpp"

#include "bootstrap/host.hpp"
#include "trace/event.hpp"

#include <algorithm>
#include <array>
#include <vector>

// No member leaves a barrier before every member has entered it. So each barrier puts a floor and a ceiling on the
// offset between any two clocks, and the quickest of several leaves little between them.
namespace weft::detail {
namespace {

constexpr std::size_t barriers_for_offset = 32;

struct Passage {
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

/// `assign(index)` gives each worker's part.
template <class Assign>
void run_unseen(Workers workers, Instant deadline, Assign assign) {
    std::vector<Request> requests(workers.size());
    for (std::size_t index = 0; index < workers.size(); ++index) {
        WorkerCore::of(*workers[index]).use([&](Engine& engine) {
            engine.collectives().post(0, assign(index), requests[index], Origin::own).throw_if_failed();
        });
    }
    const auto is_pending = [](const Request& request) { return request.status().pending(); };
    // As a progress thread does that runs no handlers.
    Idler idler(workers, Caller::progress_thread, WorkerCore::of(*workers[0]).patience());
    while (std::ranges::any_of(requests, is_pending)) {
        if (Clock::now() >= deadline) {
            fail(Code::timed_out, "some rank did not take part in aligning the clocks for WEFT_TRACE");
        }
        std::size_t events = 0;
        for (const Worker* const worker : workers)
            events += WorkerCore::of(*worker).turn(Caller::progress_thread, true);
        if (events != 0) {
            idler.reset();
        } else if (std::ranges::any_of(requests, is_pending)) {
            idler.idle(generation_of(workers), deadline);
        }
    }
    for (const Request& request : requests) request.status().throw_if_failed();
}

/// Each worker's copy lives as long as its collective, which may outlast a call that gives up.
template <class Value>
std::vector<Value> share(Workers workers, Instant deadline, Purpose purpose, std::span<const Value> mine) {
    const std::size_t size = mine.size() * (purpose == Purpose::allgather ? workers[0]->size() : 1);
    std::shared_ptr<std::vector<Value>> copy;
    run_unseen(workers, deadline, [&](std::size_t index) {
        copy = std::make_shared<std::vector<Value>>(size);
        const std::span<Value> own = std::span(*copy).subspan(
            purpose == Purpose::allgather ? workers[index]->index() * mine.size() : 0, mine.size());
        std::ranges::copy(mine, own.begin());
        return Assignment{.purpose = purpose,
                          .input = std::as_bytes(own),
                          .output = std::as_writable_bytes(std::span(*copy)),
                          .keep = copy};
    });
    return *copy;
}

}  // namespace

ClockOffset measure_clock_offset(Workers workers, Timeout timeout) {
    const Instant deadline = deadline_after(timeout);
    std::array<Passage, barriers_for_offset> passages{};
    for (Passage& passage : passages) {
        passage.entered = trace_time();
        run_unseen(workers, deadline, [](std::size_t /*index*/) { return Assignment{Purpose::barrier}; });
        passage.left = trace_time();
    }
    const std::vector<Passage> of_first = share<Passage>(workers, deadline, Purpose::broadcast, passages);
    OffsetRange own{clock_identity()};
    for (std::size_t index = 0; index < passages.size(); ++index) {
        own.narrow(passages[index].entered - of_first[index].left, passages[index].left - of_first[index].entered);
    }

    // Ranks with one clock get one offset, or messages between them might seem to arrive before they left.
    const std::vector<OffsetRange> all = share<OffsetRange>(workers, deadline, Purpose::allgather, {&own, 1});
    if (own.clock == all[0].clock) return {passages.back().left};
    for (const OffsetRange& other : all) {
        if (other.clock == own.clock) own.narrow(other.least, other.most);
    }
    const Time half = (own.most - own.least) / 2;
    return {passages.back().left, own.least + half, std::chrono::abs(half) + Time(1)};
}

}  // namespace weft::detail
