#include "compare/comparisons.hpp"

#include "bench/atomics.hpp"
#include "bench/one_sided.hpp"
#include "bench/tagged.hpp"
#include "bench/traffic.hpp"
#include "common/pattern.hpp"
#include "compare/bare_endpoint.hpp"
#include "compare/threads.hpp"

#include <functional>
#include <span>

namespace tool::compare {
namespace {

using bench::Bench;
using bench::Timed;
using Work = std::function<void(std::uint64_t)>;

constexpr bench::Shape small{.size = 8};
constexpr bench::Shape large{.size = std::size_t{1} << 20, .window = 64};

// The machine's speed drifts, so the two take short turns, and each goes first in every other round.
Times alternate(int rounds, const Timed& weft, const Timed& baseline) {
    constexpr Seconds turn{0.05};
    const std::uint64_t weft_count = bench::calibrate(weft, turn);
    const std::uint64_t baseline_count = bench::calibrate(baseline, turn);
    const auto each = [](const Timed& run, std::uint64_t count) {
        return run(count).count() / static_cast<double>(count);
    };
    Times times;
    for (int round = 0; round < rounds; ++round) {
        if (round % 2 == 0) times.weft.push_back(each(weft, weft_count));
        times.baseline.push_back(each(baseline, baseline_count));
        if (round % 2 != 0) times.weft.push_back(each(weft, weft_count));
    }
    return times;
}

Times alternate(Bench& bench, int rounds, const Work& weft, const Work& baseline) {
    return alternate(rounds, bench::timed(bench, weft), bench::timed(bench, baseline));
}

/// Returns the other rank's.
template <class Value>
Value trade(Bench& bench, const Value& mine) {
    return bench.team().gather(mine).at(1 - bench.rank());
}

Times compare_latency(Bench& bench, int rounds) {
    BareEndpoint bare(bench.provider(), BareEndpoint::Use::messages);
    bare.connect(trade(bench, bare.address()));
    bench::PingPong traffic(bench, small.size, false);
    const bool leads = bench.rank() == 0;
    const auto bare_trips = [&](std::uint64_t count) {
        for (; count != 0; --count) {
            if (leads) bare.send();
            bare.receive(1);
            if (!leads) bare.send();
        }
    };
    return alternate(bench, rounds, [&](std::uint64_t count) { traffic.run(count); }, bare_trips);
}

Times compare_rate(Bench& bench, int rounds) {
    BareEndpoint bare(bench.provider(), BareEndpoint::Use::messages);
    bare.connect(trade(bench, bare.address()));
    bench::Stream traffic(bench, small.size, false, {});
    const bool sends = bench.rank() == 0;
    const auto bare_stream = [&](std::uint64_t count) {
        if (!sends) bare.receive(count);
        for (std::uint64_t left = sends ? count : 1; left != 0; --left) bare.send();
        if (sends) bare.receive(1);
    };
    return alternate(bench, rounds, [&](std::uint64_t count) { traffic.run(count); }, bare_stream);
}

Times compare_tagged(Bench& bench, int rounds) {
    bench::TaggedMessages tagged(bench, small);
    bench::PingPong active(bench, small.size, false);
    return alternate(
        bench, rounds, [&](std::uint64_t count) { tagged.one_by_one(count); },
        [&](std::uint64_t count) { active.run(count); });
}

Times compare_atomic(Bench& bench, int rounds) {
    bench::Atomics<std::uint64_t> atomics(bench, small);
    bench::Stream active(bench, small.size, false, {});
    return alternate(
        bench, rounds, [&](std::uint64_t count) { atomics.stream(count); },
        [&](std::uint64_t count) { active.run(count); });
}

Times compare_threads(Bench& bench, int rounds) {
    Threads threads(bench, small.size);
    bench::Stream processes(bench, small.size, false, {});
    Times times = alternate(
        rounds, [&](std::uint64_t count) { return threads.time(count); },
        bench::timed(bench, [&](std::uint64_t count) { processes.run(count); }));
    threads.close();
    return times;
}

/// A bare endpoint on each rank, with a buffer of its own and the key to the other's.
struct BareTransfers {
    explicit BareTransfers(Bench& bench)
        : pattern(large.size, false), endpoint(bench.provider(), BareEndpoint::Use::rma) {
        endpoint.connect(trade(bench, endpoint.address()));
        remote = trade(bench, endpoint.expose(buffer()));
    }

    [[nodiscard]] std::span<std::byte> buffer() noexcept { return pattern.memory().first(large.size); }

    Pattern pattern;
    BareEndpoint endpoint;
    BareEndpoint::Remote remote;
};

// An iteration is a window. A write's completion says only that its source is free, so each window is confirmed as
// `flush` confirms weft's: by a message that follows the data, and the reply to it.
Times compare_put(Bench& bench, int rounds) {
    BareTransfers bare(bench);
    bench::Puts puts(bench, large);
    const bool leads = bench.rank() == 0;
    const auto bare_windows = [&](std::uint64_t count) {
        for (; count != 0; --count) {
            if (leads) bare.endpoint.write(bare.buffer(), bare.remote, large.window);
            if (leads) bare.endpoint.send();
            bare.endpoint.receive(1);
            if (!leads) bare.endpoint.send();
        }
    };
    return alternate(bench, rounds, [&](std::uint64_t count) { puts.stream(count * large.window); }, bare_windows);
}

// A read's completion is its own acknowledgement. The one message at the end lets the target stop polling, as in weft.
Times compare_get(Bench& bench, int rounds) {
    BareTransfers bare(bench);
    bench::Gets gets(bench, large);
    const auto bare_windows = [&](std::uint64_t count) {
        if (bench.rank() != 0) {
            bare.endpoint.receive(1);
            return;
        }
        for (; count != 0; --count) bare.endpoint.read(bare.buffer(), bare.remote, large.window);
        bare.endpoint.send();
    };
    return alternate(bench, rounds, [&](std::uint64_t count) { gets.stream(count * large.window); }, bare_windows);
}

}  // namespace

std::vector<Comparison> all_comparisons() {
    const auto one_way = [](double seconds) { return seconds / 2 * 1e6; };
    const auto millions = [](double seconds) { return 1e-6 / seconds; };
    const auto gigabytes = [](double seconds) { return 1e-9 * large.size * large.window / seconds; };
    return {
        {"latency", "half a round trip of 8-byte active messages", "fi_inject", "us", one_way, compare_latency},
        {"rate", "a stream of 8-byte active messages", "fi_inject", "M/s", millions, compare_rate},
        {"tagged", "half a round trip of 8-byte tagged messages", "active messages", "us", one_way, compare_tagged},
        {"put", "windows of 64 puts of 1 MiB", "fi_write", "GB/s", gigabytes, compare_put},
        {"get", "windows of 64 gets of 1 MiB", "fi_read", "GB/s", gigabytes, compare_get},
        {"atomic", "a stream of 64-bit adds that do not fetch", "active messages", "M/s", millions, compare_atomic},
        {"threads", "a stream of 8-byte active messages between two threads", "two processes", "M/s", millions,
         compare_threads},
    };
}

}  // namespace tool::compare
