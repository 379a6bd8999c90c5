#include "compare/threads.hpp"

#include "common/attendant.hpp"
#include "common/descriptor.hpp"

#include <atomic>

namespace tool::compare {
namespace {

cpu_set_t own_cpus() {
    cpu_set_t cpus{};
    checked(sched_getaffinity(0, sizeof(cpus), &cpus), "sched_getaffinity");
    return cpus;
}

weft::Fabric fabric_of(const weft::ProviderInfo& info) {
    return {info.provider, info.fabric, info.domain};
}

weft::Options sleeping_job_of(bench::Bench& ranks) {
    weft::Options options;
    options.settings.wait = weft::Wait::sleep;
    options.fabric = fabric_of(ranks.provider());
    options.job = ranks.team().as_job();
    return options;
}

}  // namespace

Threads::End::End(weft::Runtime& runtime, std::uint16_t worker, std::size_t size)
    : waiter(runtime.worker(worker)), team(waiter), bench(runtime, team), stream(bench, size, false, {}) {}

Seconds Threads::End::time(std::uint64_t messages) {
    return bench.time([&] { stream.run(messages); });
}

Threads::Pair::Pair(const weft::Fabric& fabric, std::size_t size)
    : runtime({.fabric = fabric, .job = weft::Job{}, .workers = 2}),
      sender(runtime, 0, size),
      receiver(runtime, 1, size) {}

Threads::Threads(bench::Bench& ranks, std::size_t size)
    : ranks_(ranks), receiver_cpus_(ranks.team().gather(own_cpus()).back()), sleepy_(sleeping_job_of(ranks)) {
    ranks_.worker().quiesce();
    if (ranks.rank() == 0) pair_ = std::make_unique<Pair>(fabric_of(ranks.provider()), size);
}

// The ranks quiesce a worker before they leave it for another, so that neither waits for what the other has yet to
// send.
Seconds Threads::time(std::uint64_t messages) {
    ranks_.worker().quiesce();
    Seconds elapsed{};
    if (pair_) {
        std::atomic<bool> received = false;
        Attendant thread(pair_->receiver.waiter, pair_->sender.waiter, [&] {
            pair_->receiver.time(messages);
            received = true;
            pair_->sender.waiter.worker().wake();
        });
        thread.pin(receiver_cpus_);
        elapsed = pair_->sender.time(messages);
        pair_->sender.waiter.until([&] { return received.load(); });
    }
    elapsed = Seconds(sleepy_.worker().sum(elapsed.count()));
    sleepy_.worker().quiesce();
    return elapsed;
}

void Threads::close() {
    ranks_.worker().quiesce();
    if (pair_) pair_->runtime.close();
    sleepy_.close();
}

}  // namespace tool::compare
