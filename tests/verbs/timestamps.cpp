#include "rack.hpp"
#include "verbs/nic_clock.hpp"

#include <cerrno>
#include <optional>
#include <thread>

namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;
using test::Rack;
using test::Ranks;
using weft::Timestamps;

constexpr weft::Message<void> probe{1};
constexpr bool has_mlx5 = WEFT_HAVE_MLX5 != 0;
constexpr const char* needs_mlx5 = "the build has no mlx5";

standin::Adapter with_clock(std::uint32_t host, const std::optional<standin::Clock>& clock) {
    standin::Adapter adapter = test::roce(host);
    adapter.clock = clock;
    return adapter;
}

/// What the clock shows before any time has passed. A tick is 2.5 ns.
nanoseconds start_of(const standin::Clock& clock) {
    return (has_mlx5 ? clock.epoch.value_or(0s) : 0s) + nanoseconds(clock.first_tick / 2 * 5);
}

/// Probes from rank 0 to rank 1, over a connection that is open already.
class Prober {
public:
    explicit Prober(Timestamps wanted = Timestamps::nic) : ranks({.settings = {.timestamps = wanted}}) {
        ranks[1].on(probe, [this](const weft::Delivery& delivery) {
            CHECK(delivery.immediate() == id_);
            arrival = delivery.timestamp();
        });
        ranks.exchange(8);
        ranks.settle();
    }

    /// The probe takes `flight` to arrive, and its completions then lie in their queues for `delay`.
    void launch(nanoseconds flight, nanoseconds delay) {
        arrival.reset();
        standin::hold_wire(true);
        ranks[0].send_probe(weft::Rank(1), probe, ++id_, sent, request_);
        ranks[0].push();
        standin::advance(flight);
        standin::hold_wire(false);
        standin::advance(delay);
    }

    void collect() {
        ranks.until([&] { return arrival && !request_.status().pending(); });
        CHECK(request_.status().done());
        ranks.settle();
    }

    /// For a probe that was posted at these times of the two clocks.
    void check(nanoseconds at_sender, nanoseconds at_receiver, nanoseconds flight) const {
        CHECK(sent.start.time.count() == at_sender.count());
        CHECK(sent.end.time.count() == (at_sender + flight).count());
        CHECK(arrival->time.count() == (at_receiver + flight).count());
        CHECK(ranks.errors == std::vector<std::string>(2));
    }

    weft::SendTimestamps sent;
    std::optional<weft::Timestamp> arrival;
    Ranks ranks;

private:
    std::uint32_t id_ = 0xfffffff0;
    weft::Request request_;
};

}  // namespace

TEST_CASE("stamps tell when each adapter saw a probe, by its own clock, and not when it was polled") {
    const standin::Clock ours{.first_tick = 1000};
    const standin::Clock theirs{.first_tick = 123'456'789'000, .epoch = 5h};
    const Rack rack({with_clock(0, ours), with_clock(1, theirs)});
    Prober prober(GENERATE(Timestamps::on, Timestamps::nic));
    CHECK(prober.ranks.runtime(0).provider().timestamps == weft::TimeSource::nic);
    prober.launch(1505ns, 70us);
    prober.collect();
    prober.check(start_of(ours), start_of(theirs), 1505ns);
    CHECK((prober.sent.start.source == weft::TimeSource::nic && prober.sent.start.moment == weft::Moment::posted));
    CHECK((prober.sent.end.source == weft::TimeSource::nic && prober.sent.end.moment == weft::Moment::acknowledged));
    CHECK((prober.arrival->source == weft::TimeSource::nic && prober.arrival->moment == weft::Moment::arrived));
    prober.ranks.close();
}

TEST_CASE("each completion of a batch keeps its own stamp") {
    const Rack rack;
    Ranks ranks({.settings = {.timestamps = Timestamps::nic}});
    std::vector<nanoseconds> arrivals;
    ranks[1].on(probe, [&](const weft::Delivery& delivery) { arrivals.push_back(delivery.timestamp()->time); });
    ranks.exchange(8);
    ranks.settle();

    std::array<weft::SendTimestamps, 16> sent;  // within the credit for frames
    weft::Counter ended;
    const std::size_t polls = standin::calls("ibv_end_poll");
    for (weft::SendTimestamps& each : sent) {
        ranks[0].send_probe(weft::Rank(1), probe, 0, each, ended);
        standin::advance(1us);
    }
    ranks.until([&] { return ended.successes() == sent.size() && arrivals.size() == sent.size(); });
    CHECK(standin::calls("ibv_end_poll") - polls < sent.size() / 2);
    for (std::size_t index = 0; index < sent.size(); ++index) {
        const nanoseconds expected = start_of({}) + static_cast<int>(index) * 1us;
        CHECK(sent[index].end.time.count() == expected.count());
        CHECK(arrivals[index].count() == expected.count());
    }
}

TEST_CASE("stamps stay right while the counter wraps") {
    // The 41 bits of mlx5's clock information, and the whole counter of an adapter that has none.
    const auto clock = GENERATE(standin::Clock{.first_tick = (std::uint64_t{3} << 41U) - 600},
                                standin::Clock{.bits = 48, .first_tick = (std::uint64_t{1} << 48U) - 600, .epoch = {}});
    const Rack rack({with_clock(0, clock), with_clock(1, clock)});
    Prober prober;
    for (int round = 0; round < 3; ++round) {
        prober.launch(1us, 0s);
        prober.collect();
        prober.check(start_of(clock) + round * 1us, start_of(clock) + round * 1us, 1us);
    }
}

TEST_CASE("stamps stay right after a long silence, and for completions that lay long in the queue") {
    // The kernel renews its account every 8.6 s, a 64-bit product overflows after 17 s, and 41 bits turn in 92 min.
    const nanoseconds time = GENERATE(as<nanoseconds>(), 9s, 20s, 50min, 100min, 24h * 30);
    const Rack rack;
    Prober prober;
    standin::advance(time);
    prober.launch(2us, time);
    prober.collect();
    prober.check(start_of({}) + time, start_of({}) + time, 2us);
}

TEST_CASE("stamps follow PTP's steps and changes of rate at once") {
    if (!has_mlx5) SKIP_TEST(needs_mlx5);
    const Rack rack;
    Prober prober;
    standin::steer("mlx5_0", -37s);
    standin::steer("mlx5_1", 250ms, 1024);
    standin::advance(1024ms);
    prober.launch(0s, 0s);
    prober.collect();
    prober.check(start_of({}) - 37s + 1024ms, start_of({}) + 250ms + 1025ms, 0s);
}

TEST_CASE("clock information that is busy for a moment costs no completion and no accuracy") {
    if (!has_mlx5) SKIP_TEST(needs_mlx5);
    const Rack rack;
    standin::refuse("mlx5dv_get_clock_info", EBUSY, 10);
    Prober prober;
    standin::steer("mlx5_1", 1s);
    prober.launch(1us, 0s);
    standin::refuse("mlx5dv_get_clock_info", EBUSY, GENERATE(1U, 100U));
    prober.ranks[1].progress();
    prober.collect();
    prober.check(start_of({}), start_of({}) + 1s, 1us);
}

TEST_CASE("clock information that stays busy is reported once, and messages still arrive") {
    if (!has_mlx5) SKIP_TEST(needs_mlx5);
    const Rack rack;
    Prober prober;
    standin::refuse("mlx5dv_get_clock_info", EBUSY, SIZE_MAX);
    for (int round = 0; round < 2; ++round) {
        prober.launch(0s, 0s);
        prober.collect();
    }
    const std::string errors = prober.ranks.errors[1];
    CHECK_CONTAINS(errors, "the clock of mlx5_1 cannot be read (Device or resource busy)");
    CHECK(errors.find('\n') == errors.size() - 1);

    standin::refuse("mlx5dv_get_clock_info", EBUSY, 0);
    standin::steer("mlx5_1", 1s);
    prober.ranks.errors.assign(2, "");
    prober.launch(1us, 0s);
    prober.collect();
    prober.check(start_of({}), start_of({}) + 1s, 1us);
}

TEST_CASE("an mlx5 whose kernel gives no clock information counts at its nominal rate") {
    const Rack rack;
    standin::refuse("mlx5dv_get_clock_info", EINVAL, SIZE_MAX);
    Prober prober;
    standin::advance(3s);
    prober.launch(1us, 1s);
    prober.collect();
    prober.check(3s, 3s, 1us);
}

TEST_CASE("a counter with no clock information may make whole turns while nobody looks") {
    const Rack rack({with_clock(0, standin::Clock{.bits = 29, .epoch = {}, .runs = true})});  // a turn takes 1.3 s
    ibv_device** const devices = ibv_get_device_list(nullptr);
    ibv_context* const context = ibv_open_device(devices[0]);
    ibv_free_device_list(devices);
    weft::detail::verbs::NicClock clock(context);

    using Host = std::chrono::steady_clock;
    const std::array begin{Host::now().time_since_epoch(), clock.now(), Host::now().time_since_epoch()};
    std::this_thread::sleep_for(1500ms);
    const std::array end{Host::now().time_since_epoch(), clock.now(), Host::now().time_since_epoch()};
    CHECK((end[1] - begin[1] + 5ns).count() >= (end[0] - begin[2]).count());
    CHECK((end[1] - begin[1] - 5ns).count() <= (end[2] - begin[0]).count());
    ibv_close_device(context);
}

TEST_CASE("without the adapter's stamps, 'on' takes the host's and 'nic' says why it cannot start") {
    using Case = std::pair<std::optional<standin::Clock>, std::string>;
    const auto [clock, cause] = GENERATE(
        Case{std::nullopt, "mlx5_0 takes no completion timestamps"},
        Case{standin::Clock{}, "mlx5_0 does not let its clock be read"},
        Case{standin::Clock{.real_time_only = true}, "mlx5_0 refuses a queue pair with raw completion timestamps"});
    const Rack rack({with_clock(0, clock), with_clock(1, clock)});
    if (test::contains(cause, "be read")) standin::refuse("ibv_query_rt_values_ex", EOPNOTSUPP, SIZE_MAX);
    CHECK_CONTAINS(Ranks({.settings = {.timestamps = Timestamps::nic}}).errors[0], cause);

    Prober prober(Timestamps::on);
    CHECK(prober.ranks.runtime(0).provider().timestamps == weft::TimeSource::host);
    const nanoseconds before = std::chrono::steady_clock::now().time_since_epoch();
    prober.launch(0s, 0s);
    prober.collect();
    CHECK((prober.sent.end.source == weft::TimeSource::host && prober.sent.end.moment == weft::Moment::ended));
    CHECK((prober.arrival->source == weft::TimeSource::host && prober.arrival->moment == weft::Moment::noticed));
    CHECK((before <= prober.sent.start.time && prober.sent.start.time <= prober.arrival->time));
    CHECK(prober.arrival->time <= std::chrono::steady_clock::now().time_since_epoch());
}

TEST_CASE("nothing of the adapter's clock is touched unless its stamps are wanted") {
    const Timestamps wanted = GENERATE(Timestamps::off, Timestamps::host, Timestamps::nic);
    const Rack rack;
    Ranks ranks({.settings = {.timestamps = wanted}});
    ranks.exchange(100'000);
    ranks.close();
    for (const char* function : {"ibv_query_rt_values_ex", "ibv_create_cq_ex", "ibv_start_poll", "ibv_wc_read"}) {
        CAPTURE(function);
        CHECK((standin::calls(function) != 0) == (wanted == Timestamps::nic));
    }
    CHECK((standin::calls("mlx5dv_get_clock_info") != 0) == (wanted == Timestamps::nic && has_mlx5));
}
