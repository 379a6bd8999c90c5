// The two-rank jobs that measure a process's own use of memory and CPU. Each prints one JSON object.

#include "support/allocations.hpp"
#include "support/stopped.hpp"

#include <weft/runtime.hpp>

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <map>
#include <string>
#include <thread>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr weft::Message<std::uint64_t> number{1};
constexpr weft::Message<weft::Bytes> raw{2};
constexpr weft::Message<void> ready{3};

long peak_bytes() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * 1024;
}

void count_allocations(weft::Worker& worker, bool first, weft::Rank other) {
    std::uint64_t handled = 0;
    std::uint64_t echoes = 0;
    worker.on(number, [&](weft::Peer /*source*/, std::uint64_t /*value*/) { ++handled; });
    worker.on(raw, [&](const weft::Delivery& delivery, weft::Bytes payload) {
        if (delivery.immediate()) {
            worker.send(delivery.source(), raw, payload);
        } else {
            ++echoes;
        }
    });
    // Collectives allocate, so the two meet by messages, which come behind all that the other has sent.
    std::uint64_t arrivals = 0;
    std::uint64_t meetings = 0;
    worker.on(ready, [&](weft::Peer /*source*/) { ++arrivals; });
    const auto meet = [&] {
        worker.send(other, ready);
        worker.wait_until([&, due = ++meetings] { return arrivals >= due; });
    };
    weft::Counter counter;
    const std::array<std::byte, 100> payload{};
    // A burst of tagged messages that come before their receives, and one that comes after.
    weft::Request posted;
    std::array<std::byte, 5000> buffer{};
    const auto exchange_tagged = [&] {
        constexpr std::array<std::size_t, 4> sizes{0, 8, 100, 5000};
        worker.post_receive({other, {sizes.size()}}, buffer, {.completion = posted, .timeout = 1min});
        for (std::uint64_t tag = 0; tag <= sizes.size(); ++tag) {
            static constexpr std::array<std::byte, 5000> zeros{};
            worker.send(other, weft::Tag{tag}, std::span(zeros).first(sizes[tag % sizes.size()]));
        }
        worker.wait(posted).throw_if_failed();
        for (std::uint64_t tag = 0; tag < sizes.size(); ++tag) worker.receive({other, {tag}}, buffer);
        meet();
    };
    const auto exercise = [&](std::uint64_t rounds) {
        for (std::uint64_t round = 0; round < rounds; ++round) {
            for (std::uint64_t value = 0; value < round * 20; ++value) worker.send(other, number, value);
            weft::Request request;
            worker.send(other, number, 0, {.completion = request});
            worker.send(other, number, 0, {.completion = counter});
            worker.send(worker.self(), number, 0, {.completion = [&](const weft::Status& /*status*/) { ++handled; }});
            worker.send(other, raw, payload, {.immediate = 1});
            worker.wait_until([&, before = echoes] { return echoes != before; });
            exchange_tagged();
        }
        worker.flush();
        meet();
    };
    // A worker looks after its peers about ten times a second.
    const auto pass_ticks = [&] {
        for (int tick = 0; tick < 4; ++tick) {
            static_cast<void>(worker.wait_until([] { return false; }, 100ms));
            meet();
        }
    };
    // The pools for unexpected messages grow to the most that have waited at once.
    constexpr std::uint64_t most_waiting = 16;
    for (std::uint64_t tag = 0; tag < most_waiting; ++tag) worker.send(other, weft::Tag{tag}, buffer);
    meet();
    for (std::uint64_t tag = 0; tag < most_waiting; ++tag) worker.receive({other, {tag}}, buffer);
    // The matcher makes its table of posted receives for the first that has to wait.
    worker.cancel(worker.post_receive({other, {most_waiting}}, buffer, {.completion = posted}));
    exercise(2);  // a peer's state is made on first use, and the socket to its monitor port in the ticks after that
    pass_ticks();
    const std::uint64_t before = test::allocations();
    exercise(400);
    pass_ticks();
    const std::uint64_t made = test::allocations() - before;
    meet();
    const std::uint64_t total = worker.sum(made);
    if (first) std::printf(R"({"handled":%lu,"allocations":%lu})", handled, total);
}

// It waits inside weft, or if `Away` outside.
template <bool Away>
void idle(weft::Worker& worker, bool first, weft::Rank other) {
    bool woken = false;
    worker.on(number, [&](weft::Peer /*source*/, std::uint64_t /*value*/) { woken = true; });
    worker.barrier();
    if (!first) {
        std::this_thread::sleep_for(5s);
        worker.send(other, number, 0);
        worker.flush();
        return;
    }
    const std::clock_t cpu = std::clock();
    const Clock::time_point start = Clock::now();
    if (Away) std::this_thread::sleep_for(5s);
    worker.wait_until([&] { return woken; });
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    std::printf(R"({"seconds":%f,"cpu_share":%f})", seconds,
                static_cast<double>(std::clock() - cpu) / CLOCKS_PER_SEC / seconds);
}

void stop_receiver(weft::Worker& worker, bool first, weft::Rank other) {
    constexpr std::uint64_t count = 1'000'000;
    std::uint64_t in_order = 0;
    worker.on(number, [&](weft::Peer /*source*/, std::uint64_t value) { in_order += value == in_order ? 1 : 0; });
    // libfabric's own pools grow at the first traffic.
    for (std::uint64_t value = 0; first && value < count; ++value) worker.send(other, number, count);
    worker.quiesce();
    const pid_t receiver = worker.sum(first ? 0 : getpid());
    const long before = peak_bytes();
    bool flushed = false;
    if (first) {
        while (!worker.wait_until([&] { return test::is_stopped(receiver); }, 1ms)) {
        }
        std::uint64_t value = 0;
        for (const Clock::time_point end = Clock::now() + 5s; Clock::now() < end;) {
            while (value < count && worker.try_send(other, number, value).accepted()) ++value;
            flushed = worker.flush(50ms) || flushed;
        }
        kill(receiver, SIGCONT);
        for (; value < count; ++value) worker.send(other, number, value);
    } else {
        std::raise(SIGSTOP);
    }
    worker.quiesce();
    const std::uint64_t handled = worker.sum(in_order);
    const long growth = worker.sum(peak_bytes() - before);
    if (first) {
        std::printf(R"({"handled":%lu,"growth_bytes":%ld,"flushed_while_stopped":%s})", handled, growth,
                    flushed ? "true" : "false");
    }
}

}  // namespace

int main(int argc, char** argv) try {
    const std::string job = argc == 2 ? argv[1] : "";
    weft::Runtime runtime;
    const std::map<std::string, decltype(&stop_receiver)> jobs{{"allocations", count_allocations},
                                                               {"idle", idle<false>},
                                                               {"away", idle<true>},
                                                               {"stopped-receiver", stop_receiver}};
    jobs.at(job)(runtime.worker(), runtime.rank() == weft::Rank(0), weft::Rank(1 - runtime.rank().value()));
    runtime.close();
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
