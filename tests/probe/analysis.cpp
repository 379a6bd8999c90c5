// What weft-probe makes of its samples, on simulated clocks.

#include "probe/clock_fit.hpp"
#include "probe/hull.hpp"
#include "probe/percentiles.hpp"
#include "probe/report.hpp"
#include "probe/spool.hpp"
#include "probe/stamps.hpp"
#include "support/catch.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>
#include <vector>

using namespace tool::probe;

namespace {

constexpr Nanoseconds time_of_day = 1'800'000'000'000'000'000;

/// Two hosts and the path between them. Times are in nanoseconds since the start, by the client's clock.
struct World {
    Nanoseconds client_epoch = 5'000'000'000;
    Nanoseconds server_epoch = time_of_day;
    double drift = 0;
    Ticks ticks{1, 1};
    double forward = 9000;  // the least delays
    double backward = 2000;
    double jitter = 3000;  // the mean of what is added to them, but for a rare stall
    double interval = 1e6;

    [[nodiscard]] std::vector<Sample> samples(std::size_t count, unsigned seed) const {
        std::mt19937_64 random(seed);
        const auto noise = [&] {
            return std::exponential_distribution<>()(random) * jitter * (random() % 50 == 0 ? 300 : 1);
        };
        const auto read = [](double time, Nanoseconds tick) { return static_cast<Nanoseconds>(time) / tick * tick; };
        const auto client = [&](double time) { return client_epoch + read(time, ticks.client); };
        const auto server = [&](double time) { return server_epoch + read(time * (1 + drift), ticks.server); };
        std::vector<Sample> all(count);
        double now = 0;
        for (Sample& sample : all) {
            sample.client_sent = client(now += interval);
            sample.server_received = server(now += forward + noise());
            sample.server_sent = server(now += noise());
            sample.client_received = client(now += backward + 2 * noise());
        }
        return all;
    }

    [[nodiscard]] double error_of(const ClockLine& line) const {
        return std::abs(static_cast<double>(line.offset - (server_epoch - client_epoch)) -
                        drift * static_cast<double>(line.moment - client_epoch));
    }
};

std::optional<ClockLine> fit(const std::vector<Sample>& samples, Ticks ticks = {1, 1}) {
    return fit_clocks([&](const auto& take) { std::for_each(samples.begin(), samples.end(), take); }, ticks);
}

Report report_on(const std::vector<Sample>& samples) {
    Spool spool;
    for (const Sample& sample : samples) spool.add(sample);
    return {spool, fit(samples)};
}

World random_world(unsigned seed) {
    std::mt19937_64 random(seed);
    const auto any_of = [&]<class T>(std::initializer_list<T> values) {
        return values.begin()[random() % values.size()];
    };
    const auto epoch = [&] { return any_of({Nanoseconds{0}, Nanoseconds{12'345'678'901}, time_of_day + 7}); };
    const auto tick = [&] { return any_of({1, 1, 7, 280, 4'000'000}); };
    const auto delay = [&] { return any_of({0.0, 1.0, 700.0, 1e4, 4e7}); };
    const double drift = std::uniform_real_distribution<>(-1, 1)(random) * any_of({0.0, 1e-6, 5e-4, 0.2});
    return {epoch(), epoch(), drift, {tick(), tick()}, delay(), delay(), delay(), any_of({0.0, 1e3, 1e6, 1e10})};
}

}  // namespace

TEST_CASE("a drift of 50 ppm is found to within 1 ppm in two seconds, through noisy and unequal delays") {
    const World world{.drift = GENERATE(50e-6, -50e-6), .jitter = GENERATE(300.0, 3000.0, 30000.0)};
    for (unsigned seed = 0; seed < 20; ++seed) {
        CAPTURE(world.drift, world.jitter, seed);
        const std::vector<Sample> samples = world.samples(2000, seed);
        const Report report = report_on(samples);
        const ClockLine line = report.line.value();
        CHECK(std::abs(line.drift - world.drift) < 1e-6);
        CHECK(line.drift_bound.value() < 20e-6);
        CHECK(world.error_of(line) <= static_cast<double>(line.offset_bound));
        CHECK(line.offset_bound <= report.round_trip.p50 / 2);
        CHECK((report.forward.value().min >= 0 && report.backward.value().min >= 0));
        // Half of the asymmetry passes for offset.
        CHECK(std::abs(world.error_of(line) - (world.forward - world.backward) / 2) < 100 + world.jitter / 8);
    }
}

TEST_CASE("the true offset and drift lie within their bounds, whatever the clocks, the path and the number of probes") {
    int with_drift_bound = 0;
    for (unsigned seed = 0; seed < 4000; ++seed) {
        CAPTURE(seed);
        const World world = random_world(seed);
        const std::vector<Sample> samples = world.samples(1 + seed % (seed % 2 == 0 ? 5 : 200), seed);
        const std::optional<ClockLine> line = fit(samples, world.ticks);
        REQUIRE(line);
        REQUIRE(world.error_of(*line) <= static_cast<double>(line->offset_bound));
        if (!line->drift_bound) continue;
        ++with_drift_bound;
        REQUIRE(std::abs(line->drift - world.drift) <= *line->drift_bound);
    }
    CHECK(with_drift_bound > 2000);
}

TEST_CASE("the bounds cover every line that the samples allow, and the drift's is no wider than that") {
    for (unsigned seed = 0; seed < 100; ++seed) {
        CAPTURE(seed);
        const std::vector<Sample> samples = World{.server_epoch = 0, .drift = 1e-4}.samples(3 + seed % 8, seed);
        const ClockLine line = fit(samples, {}).value();
        std::vector<Point> points;  // a ceiling and a floor in turn, relative to the answer
        const auto add = [&](Nanoseconds client, Nanoseconds server) {
            points.push_back(
                {static_cast<double>(client - line.moment), static_cast<double>(server - client - line.offset)});
        };
        for (const Sample& sample : samples) {
            add(sample.client_sent, sample.server_received);
            add(sample.client_received, sample.server_sent);
        }
        // The extreme lines each touch two points.
        double furthest_offset = 0;
        double furthest_drift = 0;
        for (std::size_t pair = 0; pair < points.size() * points.size(); ++pair) {
            const Point from = points[pair / points.size()];
            const Point to = points[pair % points.size()];
            const double slope = (to.y - from.y) / (to.x - from.x);
            bool allowed = from.x < to.x;
            for (std::size_t index = 0; allowed && index < points.size(); ++index) {
                const double room = points[index].y - (from.y + slope * (points[index].x - from.x));
                allowed = (index % 2 == 0 ? room : -room) > -1e-6;
            }
            if (!allowed) continue;
            furthest_offset = std::max(furthest_offset, std::abs(from.y - slope * from.x));
            furthest_drift = std::max(furthest_drift, std::abs(slope - line.drift));
        }
        CHECK(furthest_offset <= static_cast<double>(line.offset_bound) + 1e-6);
        CHECK(std::abs(furthest_drift - line.drift_bound.value()) < 1e-12);
    }
}

TEST_CASE("the bound stays within half the median round trip when the path is slow for the middle of the run") {
    std::vector<Sample> samples = World{.drift = 50e-6, .jitter = 100}.samples(1000, 1);
    for (std::size_t index = 0; index < 490; ++index) samples[samples.size() * 2 / 5 + index].client_sent -= 900'000;
    const Report report = report_on(samples);
    CHECK(report.line.value().offset_bound <= report.round_trip.p50 / 2);
}

TEST_CASE("the offset's bound holds through a step or a change of rate that is too small to be noticed") {
    const World world{.forward = 5000, .backward = 5000, .jitter = 300};
    const bool steps = GENERATE(true, false);
    const double size = GENERATE(-9000.0, -7000.0, 3000.0, 7000.0, 9000.0);  // how far it strays from a line
    for (unsigned seed = 0; seed < 10; ++seed) {
        CAPTURE(steps, size, seed);
        std::vector<Sample> samples = world.samples(2000, seed);
        const Nanoseconds change = samples[1000].client_sent - 1;
        const auto length = static_cast<double>(samples.back().client_sent - change);
        const auto shift_at = [&](Nanoseconds time) -> Nanoseconds {
            if (time < change) return 0;
            return std::llround(steps ? size : 2 * size * static_cast<double>(time - change) / length);
        };
        for (Sample& sample : samples) {
            sample.server_received += shift_at(sample.client_sent);
            sample.server_sent += shift_at(sample.client_sent);
        }
        ClockLine line = fit(samples).value();
        line.offset -= shift_at(line.moment);
        CHECK(world.error_of(line) <= static_cast<double>(line.offset_bound));
    }
}

TEST_CASE("no line fits a clock that steps or changes its rate, and the round trips are still known") {
    std::vector<Sample> samples = World{.client_epoch = time_of_day}.samples(2000, 1);
    const Nanoseconds round_trip = report_on(samples).round_trip.p50;
    const bool at_server = GENERATE(true, false);
    const Nanoseconds step = GENERATE(as<Nanoseconds>(), 30'000, -30'000, time_of_day, -time_of_day, 0);
    CAPTURE(at_server, step);
    for (std::size_t index = 1000; index < samples.size(); ++index) {
        const Nanoseconds shift = step != 0 ? step : static_cast<Nanoseconds>(index - 1000) * 100;  // or 100 ppm
        (at_server ? samples[index].server_received : samples[index].client_sent) += shift;
        (at_server ? samples[index].server_sent : samples[index].client_received) += shift;
    }
    const Report report = report_on(samples);
    CHECK(!(report.line || report.forward || report.backward));
    CHECK(report.round_trip.p50 == round_trip);
}

TEST_CASE("one probe bounds the offset and says nothing of the drift, and impossible ones give no line") {
    const Sample sample{100, 5130, 5150, 180};
    const ClockLine line = fit({sample}, {}).value();
    CHECK(sample.round_trip() == 60);
    CHECK(!line.drift_bound);
    CHECK(line.offset - line.offset_bound <= 5150 - 180);
    CHECK(line.offset + line.offset_bound >= 5130 - 100);
    CHECK(line.offset_bound == (60 + 80 / 4) / 2);

    CHECK(fit({{7, 9, 9, 7}, {7, 9, 9, 7}}, {}).value().offset == 2);
    CHECK(!fit({}));
    CHECK(!fit({{100, 5000, 5500, 200}}));  // the turnaround is longer than the whole exchange
    CHECK(!fit({{100, 5000, 4990, 200}}));
    CHECK(!fit({{0, latest_stamp, latest_stamp, 9}, {latest_stamp - 9, 0, 0, latest_stamp}}));
}

TEST_CASE("percentiles are exact, for times of any sign and size") {
    for (unsigned seed = 0; seed < 64; ++seed) {
        CAPTURE(seed);
        std::mt19937_64 random(seed);
        std::vector<Nanoseconds> times(1 + random() % (seed % 2 == 0 ? 4 : 3000));
        for (Nanoseconds& time : times) time = static_cast<Nanoseconds>(random()) >> seed;
        const Percentiles found =
            percentiles_of([&](const auto& take) { std::for_each(times.begin(), times.end(), take); });
        std::sort(times.begin(), times.end());
        const auto exact = [&](std::size_t thousandths) { return times[(times.size() * thousandths - 1) / 1000]; };
        CHECK(std::vector{found.min, found.p50, found.p99, found.p999, found.max} ==
              std::vector{times.front(), exact(500), exact(990), exact(999), times.back()});
    }
}

TEST_CASE("the spool gives back every sample in order") {
    const Nanoseconds count = GENERATE(0, 1024, 1025, 10000);
    Spool spool;
    for (Nanoseconds index = 0; index < count; ++index) spool.add({.client_received = index});
    Nanoseconds in_order = 0;
    spool.for_each([&](const Sample& sample) { in_order += sample.client_received == in_order ? 1 : count; });
    CHECK(in_order == count);
    CHECK(spool.size() == static_cast<std::uint64_t>(count));
}

TEST_CASE("a coarse clock's tick is found, and a fine one needs no allowance") {
    Nanoseconds now = 0;
    CHECK(tick_of([&] { return now += 25; }) == 0);
    const Nanoseconds tick =
        tick_of([&] { return static_cast<Nanoseconds>(std::floor(static_cast<double>(now += 25) / 279.4) * 279.4); });
    CHECK((tick >= 281 && tick <= 282));
}

TEST_CASE("the adapters' stamps are used only if both ends have them, and otherwise the hosts' at both") {
    using weft::TimeSource;
    const ClockOffer host;
    const ClockOffer nic{.has_nic = true};
    const ClockOffer only_nic{.has_nic = true, .needs_nic = true};
    CHECK(agree_on_source(nic, only_nic) == TimeSource::nic);
    CHECK(agree_on_source(nic, host) == TimeSource::host);
    CHECK(agree_on_source(host, nic) == TimeSource::host);
    CHECK_THROWS_AS(agree_on_source(only_nic, host), std::runtime_error);
    CHECK_THROWS_AS(agree_on_source(host, only_nic), std::runtime_error);

    const Stamp of_nic{{std::chrono::nanoseconds(5), TimeSource::nic}, 7};
    const Stamp of_host{{std::chrono::nanoseconds(6), TimeSource::host}, 7};
    CHECK(of_nic.on(TimeSource::nic) == 5);
    CHECK(of_nic.on(TimeSource::host) == 7);
    CHECK(of_host.on(TimeSource::host) == 6);
    CHECK_THROWS_AS(of_host.on(TimeSource::nic), std::runtime_error);
}
