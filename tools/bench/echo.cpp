#include "bench/echo.hpp"

#include "common/cores.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <limits>
#include <numeric>
#include <stdexcept>

namespace tool::bench {
namespace {

/// The limit for each client, since the server may have to buffer everything that is in flight.
constexpr std::size_t most_bytes_in_flight = std::size_t{64} << 20;

}  // namespace

Echo::Echo(Session& session, const Options& options) : session_(session), team_(session.team()), options_(options) {
    team_.waiter().use_own_epoll();
    const std::vector<std::uint16_t> threads = team_.gather(options.threads);
    server_threads_ = threads[session.server()];
    std::uint32_t first_client = 0;
    for (std::uint32_t role = 0; role < team_.size(); ++role) {
        if (threads[role] == 0) throw std::runtime_error("a process of the test says that it has no threads");
        if (role == team_.role()) first_client = clients_;
        if (role != session.server()) clients_ += threads[role];
    }

    const bool serves = team_.role() == session.server();
    for (std::uint16_t thread = 0; thread < options.threads; ++thread) {
        weft::Worker& worker = session.runtime().worker(static_cast<std::uint16_t>(thread + 1));
        Waiter& waiter = serves ? echoers_.emplace_back(worker).waiter()
                                : callers_.emplace_back(worker, first_client + thread, options.plan.verify).waiter();
        if (options.plan.own_epoll) waiter.use_own_epoll();
    }
    if (serves) cores_ = usable_cores();
    if (serves && cores_.size() < options.threads) {
        fmt::print(stderr,
                   "weft-bench: warning: the server has more threads ({}) than cores that it may use ({}). Under a "
                   "launcher, turn its binding off, as with weft-run --bind none.\n",
                   options.threads, cores_.size());
    }
    connect(first_client);
}

// Clients are assigned to the server's threads round-robin.
void Echo::connect(std::uint32_t first_client) {
    std::atomic<std::size_t> connected = 0;
    std::deque<WorkerThread> threads = start_echoers();
    for (std::size_t index = 0; index < callers_.size(); ++index) {
        threads.emplace_back(callers_[index].waiter(), team_.waiter(), [&, index] {
            const auto worker = static_cast<std::uint16_t>(1 + (first_client + index) % server_threads_);
            callers_[index].set_server(session_.reach(callers_[index].waiter(), worker));
            ++connected;
            team_.waiter().worker().wake();
        });
    }
    team_.waiter().until([&] { return connected == callers_.size(); });
    team_.barrier();
}

std::deque<WorkerThread> Echo::start_echoers() {
    std::deque<WorkerThread> threads;
    for (Echoer& echoer : echoers_) {
        WorkerThread& thread = threads.emplace_back(echoer.waiter(), team_.waiter(), [&echoer] { echoer.serve(); });
        if (!cores_.empty()) thread.pin(cores_[(threads.size() - 1) % cores_.size()]);
    }
    return threads;
}

Result Echo::measure(std::size_t size) {
    const Plan& plan = options_.plan;
    const std::uint64_t fit = most_bytes_in_flight / std::max<std::size_t>(size, 1);
    const std::uint64_t window = std::clamp<std::uint64_t>(fit, 1, plan.window.value_or(64));
    for (Caller& caller : callers_) caller.set_load(size, window);
    const Seconds duration = plan.duration.value_or(std::chrono::seconds(1));
    run({plan.iterations ? plan.warmup_before(*plan.iterations) : plan.warmup, duration / 10});
    const Tally tally = run({plan.iterations, duration});
    return {.size = size,
            .iterations = tally.round_trips / clients_,
            .messages_per_s = static_cast<double>(tally.round_trips) / tally.elapsed.count(),
            .load = Load{server_threads_, clients_, window, tally.round_trips}};
}

// Both sides go through the same collectives: ready, start, stop (if the round has a duration), the clients' counts,
// and the server's total. The server's clock runs from before the start until it has every count.
Echo::Tally Echo::run(const Round& round) {
    return echoers_.empty() ? call(round) : serve(round);
}

Echo::Tally Echo::serve(const Round& round) {
    std::deque<WorkerThread> threads = start_echoers();
    team_.barrier();
    const Clock::time_point start = Clock::now();
    team_.barrier();
    if (!round.round_trips) {
        team_.waiter().until([] { return false; }, start + std::chrono::ceil<Clock::duration>(round.duration));
        team_.barrier();
    }
    const std::vector<std::uint64_t> counts = team_.gather(std::uint64_t{0});
    const Tally tally{std::accumulate(counts.begin(), counts.end(), std::uint64_t{0}), Clock::now() - start};
    threads.clear();

    std::uint64_t echoed = 0;
    for (Echoer& echoer : echoers_) echoed += echoer.take_count();
    if (echoed != tally.round_trips) {
        throw std::runtime_error(
            fmt::format("the server had {} messages, and its clients {} replies", echoed, tally.round_trips));
    }
    team_.gather(tally);
    return tally;
}

Echo::Tally Echo::call(const Round& round) {
    std::atomic<bool> start = false;
    std::atomic<bool> stop = false;
    std::atomic<std::uint64_t> count = 0;
    std::atomic<std::size_t> finished = 0;
    std::deque<WorkerThread> threads;
    for (Caller& caller : callers_) {
        threads.emplace_back(caller.waiter(), team_.waiter(), [&] {
            caller.waiter().until([&] { return start.load(); });
            count += caller.run(round.round_trips.value_or(std::numeric_limits<std::uint64_t>::max()), stop);
            ++finished;
            team_.waiter().worker().wake();
        });
    }
    team_.barrier();
    team_.barrier();
    start = true;
    for (Caller& caller : callers_) caller.waiter().worker().wake();
    if (!round.round_trips) {
        team_.barrier();
        stop = true;
    }
    team_.waiter().until([&] { return finished == callers_.size(); });
    team_.gather(count.load());
    return team_.gather(Tally{})[session_.server()];
}

}  // namespace tool::bench
