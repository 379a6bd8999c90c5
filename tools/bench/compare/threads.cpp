#include "bench/compare/threads.hpp"

#include "common/worker_thread.hpp"

#include <sched.h>

#include <atomic>
#include <optional>

namespace tool::bench {
namespace {

/// One thread's end of the stream.
struct End {
    End(weft::Runtime& runtime, std::uint16_t worker, const Shape& shape)
        : waiter(runtime.worker(worker)),
          team(waiter),
          backend(runtime, team),
          workload(find_test(weft_tests(), "rate").make(backend, shape)) {}

    Seconds time(std::uint64_t messages) {
        return backend.time([&] { workload.stream(messages); });
    }

    Waiter waiter;
    JobTeam team;
    WeftBackend backend;
    Workload workload;
};

struct ThreadPair {
    ThreadPair(const weft::Fabric& fabric, const Shape& shape)
        : runtime({.fabric = fabric, .job = weft::Job{}, .workers = 2}),
          sender(runtime, 0, shape),
          receiver(runtime, 1, shape) {}

    Seconds time(std::uint64_t messages, const cpu_set_t& receiver_cpus) {
        std::atomic<bool> received = false;
        WorkerThread thread(receiver.waiter, sender.waiter, [&] {
            receiver.time(messages);
            received = true;
            sender.waiter.worker().wake();
        });
        thread.pin(receiver_cpus);
        const Seconds elapsed = sender.time(messages);
        sender.waiter.until([&] { return received.load(); });
        return elapsed;
    }

    weft::Runtime runtime;
    End sender;
    End receiver;
};

}  // namespace

// The ranks quiesce a worker before they switch to another, so that neither waits for a message that the other has not
// yet pushed out.
void with_two_threads(WeftBackend& ranks, const Shape& shape, const std::function<void(const Timed&)>& use) {
    cpu_set_t cpus{};
    checked(sched_getaffinity(0, sizeof(cpus), &cpus), "sched_getaffinity");
    const cpu_set_t receiver_cpus = ranks.team().gather(cpus).back();
    const weft::Fabric fabric{ranks.provider().provider, ranks.provider().fabric, ranks.provider().domain};
    // Rank 1 waits in this runtime, which never spins, and so leaves its core to the receiving thread.
    weft::Runtime sleeping({.settings = {.wait = weft::Wait::sleep}, .fabric = fabric, .job = ranks.team().as_job()});
    ranks.worker().quiesce();
    std::optional<ThreadPair> pair;
    if (ranks.rank() == 0) pair.emplace(fabric, shape);

    use([&](std::uint64_t messages) {
        ranks.worker().quiesce();
        const Seconds elapsed(sleeping.worker().sum(pair ? pair->time(messages, receiver_cpus).count() : 0.0));
        sleeping.worker().quiesce();
        return elapsed;
    });
    ranks.worker().quiesce();
    if (pair) pair->runtime.close();
    sleeping.close();
}

}  // namespace tool::bench
