#include "bench/tests.hpp"

#include "bench/atomics.hpp"
#include "bench/collectives.hpp"
#include "bench/one_sided.hpp"
#include "bench/tagged.hpp"
#include "bench/traffic.hpp"

#include <memory>

namespace tool::bench {
namespace {

/// Warms up, and returns how many iterations to time.
std::uint64_t prepare(Bench& bench, const Plan& plan, const std::function<void(std::uint64_t)>& work) {
    const Seconds duration = plan.duration.value_or(std::chrono::milliseconds(500));
    const std::uint64_t iterations = plan.iterations ? *plan.iterations : calibrate(timed(bench, work), duration);
    bench.time([&] { work(plan.warmup_before(iterations)); });
    return iterations;
}

/// `steps(count, histogram)` takes one step at a time, and the latency is that of one of its `legs`.
Latency time_steps(Bench& bench, const Plan& plan, int legs,
                   const std::function<void(std::uint64_t, Histogram*)>& steps) {
    const std::uint64_t iterations = prepare(bench, plan, [&](std::uint64_t count) { steps(count, nullptr); });
    const double mean =
        bench.time([&] { steps(iterations, nullptr); }).count() / static_cast<double>(iterations) / legs;

    const auto histogram = std::make_unique<Histogram>();
    bench.time([&] { steps(iterations, histogram.get()); });
    const auto quantile_us = [&](double fraction) { return histogram->quantile(fraction) / 1e3 / legs; };
    return {iterations, mean * 1e6, quantile_us(0.5), quantile_us(0.99), quantile_us(0.999)};
}

Result measure_latency(Bench& bench, const Plan& plan, std::size_t size) {
    PingPong traffic(bench, size, plan.verify);
    const Latency latency = time_steps(bench, plan, 2, std::bind_front(&PingPong::run, &traffic));
    return {size, latency.iterations, 1e6 / latency.mean_us, latency};
}

template <class Kind>
Result measure_operation(Bench& bench, const Plan& plan, const Shape& shape) {
    Kind operation(bench, shape);
    const Latency latency = time_steps(bench, plan, Kind::legs, std::bind_front(&Kind::one_by_one, &operation));
    const std::uint64_t iterations = prepare(bench, plan, [&](std::uint64_t count) { operation.stream(count); });
    const Seconds elapsed = bench.time([&] { operation.stream(iterations); });
    return {shape.size, iterations, static_cast<double>(iterations) / elapsed.count(), latency};
}

template <class Kind>
auto operation_test(std::uint64_t default_window) {
    return [=](Bench& bench, const Plan& plan, std::size_t size) {
        return measure_operation<Kind>(bench, plan, {size, plan.window.value_or(default_window), plan.verify});
    };
}

Result measure_atomic(Bench& bench, const Plan& plan, std::size_t size) {
    if (size == sizeof(std::uint32_t)) return operation_test<Atomics<std::uint32_t>>(no_window)(bench, plan, size);
    return operation_test<Atomics<std::uint64_t>>(no_window)(bench, plan, size);
}

auto stream_test(bool incast, std::uint64_t default_window) {
    return [=](Bench& bench, const Plan& plan, std::size_t size) -> Result {
        Stream traffic(bench, size, plan.verify, {incast, plan.window.value_or(default_window), plan.delay});
        const std::uint64_t messages = prepare(bench, plan, [&](std::uint64_t count) { traffic.run(count); });
        const Seconds elapsed = bench.time([&] { traffic.run(messages); });
        return {size, messages, static_cast<double>(messages) * traffic.senders() / elapsed.count()};
    };
}

}  // namespace

std::vector<Test> all_tests() {
    const Sizes words{.takes = [](std::size_t size) { return size == 4 || size == 8; }, .rule = "4 or 8 bytes"};
    const Sizes arrays{.takes = [](std::size_t size) { return size % sizeof(Allreduces::Value) == 0; },
                       .rule = "a multiple of 4 bytes"};
    return {
        {"latency", "ping-pong of active messages: half the round trip", {}, measure_latency},
        {"rate", "a one-way stream, with a send and a handler call for each message", {}, stream_test(false, 0)},
        {"bandwidth", "windows of large messages into the receiver's own buffer", {1U << 20}, stream_test(false, 64)},
        {"incast", "every other rank floods rank 0", {}, stream_test(true, 0), Test::Kind::many},
        {"echo",
         "the round trips a second of many clients, with a server of several threads",
         {},
         {},
         Test::Kind::echo},
        {"tagged", "half a round trip, and the rate into posted receives", {}, operation_test<TaggedMessages>(64)},
        {"put", "the time until a put is visible at its target, and the rate", {}, operation_test<Puts>(64)},
        {"get", "the time until a get has its data, and the rate", {}, operation_test<Gets>(64)},
        {"atomic", "the time of a fetching add, and the rate of adds that do not fetch", words, measure_atomic},
        {"barrier",
         "the time and rate of barriers of all ranks",
         {0, nullptr},
         operation_test<Barriers>(1),
         Test::Kind::collective},
        {"allreduce", "the time and rate of sums over all ranks", arrays, operation_test<Allreduces>(1),
         Test::Kind::collective},
    };
}

}  // namespace tool::bench
