#include "support/job.hpp"
#include "support/parties.hpp"
#include "support/pattern.hpp"

#include <array>
#include <vector>

namespace test::timestamps {

using weft::Bytes;
using weft::Delivery;
using weft::Moment;
using weft::Peer;
using weft::SendTimestamps;
using weft::TimeSource;
using weft::Timestamp;

namespace {

constexpr weft::Message<void> probe{1};
constexpr weft::Message<Bytes> data{2};
constexpr weft::Message<void> answer{3};

weft::Settings stamped(weft::Settings settings = {}) {
    settings.timestamps = weft::Timestamps::on;
    return settings;
}

bool on_nic(const Member& me) {
    return me.runtime.provider().timestamps == TimeSource::nic;
}

void expect_send(const Member& me, const SendTimestamps& stamps, bool acknowledged) {
    EXPECT(stamps.start.source == me.runtime.provider().timestamps && stamps.end.source == stamps.start.source);
    EXPECT(stamps.start.moment == Moment::posted);
    EXPECT(stamps.end.moment == (acknowledged && on_nic(me) ? Moment::acknowledged : Moment::ended));
    EXPECT(stamps.start.time.count() > 0 && stamps.start.time <= stamps.end.time);
}

// The ranks of a test share a host and an adapter, and so a clock.
void expect_arrival(const Member& me, const std::optional<Timestamp>& stamp, const SendTimestamps& sent) {
    EXPECT(stamp && stamp->source == me.runtime.provider().timestamps && stamp->time >= sent.start.time);
    EXPECT(stamp.value_or(Timestamp{}).moment == (on_nic(me) ? Moment::arrived : Moment::noticed));
}

}  // namespace

TEST_CASE("a probe has a frame to itself, keeps its place among other messages, and never arrives before it left") {
    constexpr std::uint32_t count = 40;
    const weft::Settings settings = stamped(GENERATE(weft::Settings{}, minimal_settings()));
    std::array<SendTimestamps, count> sent;
    run_job({.settings = settings}, [&](Member& me) {
        std::vector<std::optional<Timestamp>> arrivals;
        std::uint32_t others = 0;
        me.worker.on(data, [&](const Delivery& delivery, Bytes /*payload*/) {
            EXPECT(delivery.timestamp());
            ++others;
        });
        me.worker.on(probe, [&](const Delivery& delivery) {
            EXPECT(delivery.immediate() == UINT32_MAX - arrivals.size());
            arrivals.push_back(delivery.timestamp());
            EXPECT_EQ(others, 3 * arrivals.size());
        });
        me.start();
        weft::Counter ended;
        const std::vector<std::byte> large = pattern(100'000, 0);
        for (std::uint32_t index = 0; me.rank == 0 && index < count; ++index) {
            me.worker.send(me.next, data, Bytes(large).first(index % 4 == 0 ? large.size() : 8), {.completion = ended});
            for (int small = 0; small < 2; ++small) me.worker.send(me.next, data, Bytes(large).first(8));
            me.worker.send_probe(me.next, probe, UINT32_MAX - index, sent.at(index), ended);
        }
        me.runtime.close();
        me.meet();
        if (me.rank == 0) {
            EXPECT_EQ(ended.successes(), 2 * count);
            EXPECT(me.worker.statistics().frames_sent >= std::uint64_t{2} * count);
            for (const SendTimestamps& stamps : sent) expect_send(me, stamps, true);
            return;
        }
        EXPECT_EQ(arrivals.size(), count);
        for (std::uint32_t index = 0; index < count; ++index) expect_arrival(me, arrivals[index], sent.at(index));
    });
}

TEST_CASE("active and tagged messages of each size class can ask for their timestamps") {
    constexpr std::array<std::size_t, 4> sizes{0, 100, 30'000, 200'000};
    std::array<SendTimestamps, sizes.size()> active;
    std::array<SendTimestamps, sizes.size()> tagged;
    run_job({.settings = stamped()}, [&](Member& me) {
        std::vector<std::optional<Timestamp>> handled;
        std::vector<std::optional<Timestamp>> received;
        me.worker.on(data, [&](const Delivery& delivery, Bytes payload) {
            EXPECT(std::ranges::equal(payload, pattern(sizes.at(handled.size()), 5)));
            handled.push_back(delivery.timestamp());
        });
        me.start();
        for (std::size_t index = 0; index < sizes.size(); ++index) {
            std::vector<std::byte> bytes = pattern(sizes.at(index), 5);
            if (me.rank == 1) {
                received.push_back(me.worker.receive({.tag = {index}}, bytes).timestamp);
                continue;
            }
            const bool eager = bytes.size() <= me.worker.eager_limit(me.next);
            me.worker.send(me.next, data, bytes, {.timestamps = &active.at(index)});
            expect_send(me, active.at(index), eager);
            me.worker.send(me.next, weft::Tag{index}, bytes, {.timestamps = &tagged.at(index)});
            expect_send(me, tagged.at(index), eager);
        }
        me.runtime.close();
        me.meet();
        for (std::size_t index = 0; me.rank == 1 && index < sizes.size(); ++index) {
            expect_arrival(me, handled.at(index), active.at(index));
            expect_arrival(me, received.at(index), tagged.at(index));
        }
    });
}

TEST_CASE("a message that waits for its handler or its receive keeps the time at which it came") {
    run_job({.settings = stamped(), .mode = Mode::thread}, [](Member& me) {
        std::optional<Timestamp> waited;
        me.worker.on(probe, [&](const Delivery& delivery) { waited = delivery.timestamp(); });
        me.worker.on(answer, [](Peer /*source*/) {});
        if (me.rank == 0) {
            me.worker.send(me.next, probe);
            me.worker.send(me.next, weft::Tag{1}, {});
            EXPECT(me.worker.flush(patience));
        }
        me.meet();
        if (me.rank == 1) {
            // This frame comes later, and is the last to have been stamped when the others are taken.
            SendTimestamps later;
            me.worker.send_probe(me.worker.self(), answer, 0, later);
            expect_send(me, later, false);
            me.until([&] { return waited.has_value(); });
            for (const auto& stamp : {waited, me.worker.receive({.tag = {1}}, {}).timestamp}) {
                EXPECT(stamp && stamp->time.count() > 0 && stamp->time < later.start.time);
            }
        }
        me.runtime.close();
    });
}

TEST_CASE("a handler can answer a probe with a probe, across a connection") {
    const auto server = [](Member& me) {
        SendTimestamps reply;
        std::optional<Timestamp> arrival;
        weft::Counter ended;
        bool left = false;
        me.worker.on(probe, [&](const Delivery& delivery) {
            arrival = delivery.timestamp();
            EXPECT_ERROR(me.worker.send_probe(delivery, answer, 0, reply), "needs a completion");
            me.worker.send_probe(delivery, answer, delivery.immediate().value_or(0) + 1, reply, ended);
        });
        me.worker.on_leave([&](Peer /*peer*/, const weft::Status& status) { left = status.done(); });
        me.start();
        me.until([&] { return left; });
        EXPECT(ended.successes() == 1 && arrival && arrival->time <= reply.start.time);
        me.runtime.close();
    };
    run_parties({.settings = stamped()}, server, [](Member& me, const std::string& address, std::uint32_t /*number*/) {
        std::optional<Timestamp> arrival;
        me.worker.on(answer, [&](const Delivery& delivery) {
            EXPECT(delivery.immediate() == 42U);
            arrival = delivery.timestamp();
        });
        me.start();
        SendTimestamps sent;
        me.worker.send_probe(me.worker.connect(address), probe, 41, sent);
        me.until([&] { return arrival.has_value(); });
        expect_arrival(me, arrival, sent);
        me.runtime.close();
    });
}

TEST_CASE("a timed send that fails, or is cancelled, ends once and leaves its timestamps alone") {
    SendTimestamps untouched;
    weft::Counter ended;
    const std::vector<std::byte> large = pattern(200'000, 0);
    run_job({.settings = stamped()}, [&](Member& me) {
        const auto reject = [](const weft::Offer& /*offer*/) { return std::nullopt; };
        me.worker.on(data, [](Peer /*source*/, Bytes /*payload*/) {}, {.place = reject});
        me.start();
        if (me.rank == 0) {
            EXPECT_ERROR(me.worker.send(me.next, data, large, {.timestamps = &untouched}), "rejected");
            EXPECT_ERROR(me.worker.send_probe(weft::Rank(2), probe, 0, untouched), "out of range");
            EXPECT_CONTAINS(me.worker.try_send(me.next, probe, {.timestamps = &untouched}).message(), "completion");
            me.worker.send(me.next, weft::Tag{}, large, {.completion = ended, .timestamps = &untouched});
        }
        me.worker.quiesce();  // which a payload that waits for its receive must not hold up
        EXPECT_EQ(ended.successes() + ended.errors(), 0);
        me.worker.stop();
        me.meet();
    });
    CHECK((ended.successes() == 0 && ended.errors() == 1));
    CHECK((untouched.start.time.count() == 0 && untouched.end.time.count() == 0));
}

TEST_CASE("a send that asks for its timestamps never joins a burst, even on a worker that threads share") {
    const auto share = [](std::uint32_t /*rank*/, weft::Options& options) { options.shared_workers = true; };
    run_job({.ranks = 1, .settings = stamped(), .adjust = share}, [](Member& me) {
        me.worker.on(data, [](Peer /*source*/, Bytes /*payload*/) {});
        const std::vector<std::byte> bytes = pattern(8, 0);
        for (int count = 0; count < 3; ++count) me.worker.send(me.next, data, bytes);
        SendTimestamps stamps;
        EXPECT_CONTAINS(me.worker.try_send(me.next, data, bytes, {.timestamps = &stamps}).message(), "completion");
        me.runtime.close();
    });
}

TEST_CASE("with timestamps off nothing has one, and a send that asks is told of the setting") {
    run_job({.settings = {.timestamps = weft::Timestamps::off}}, [](Member& me) {
        int handled = 0;
        me.worker.on(probe, [&](const Delivery& delivery) { handled += delivery.timestamp() ? 0 : 1; });
        me.start();
        SendTimestamps stamps;
        EXPECT(!me.runtime.provider().timestamps);
        EXPECT_ERROR(me.worker.send_probe(me.next, probe, 0, stamps), "WEFT_TIMESTAMPS");
        me.worker.send(me.next, probe);
        me.worker.send(me.next, weft::Tag{}, {});
        EXPECT(!me.worker.receive(weft::Match{}, {}).timestamp);
        me.runtime.close();
        EXPECT_EQ(handled, 1);
    });
}

TEST_CASE("the host's timestamps are those of steady_clock, and the adapter's can be required") {
    run_job({.ranks = 1, .settings = {.timestamps = weft::Timestamps::host}}, [](Member& me) {
        const auto now = [] { return std::chrono::steady_clock::now().time_since_epoch(); };
        me.worker.on(probe, [](Peer /*source*/) {});
        SendTimestamps stamps;
        const auto before = now();
        me.worker.send_probe(me.next, probe, 0, stamps);
        EXPECT(stamps.start.source == TimeSource::host && before <= stamps.start.time && stamps.end.time <= now());
        me.runtime.close();
    });
    bool has_nic = false;
    run_job({.ranks = 1, .settings = stamped()}, [&](Member& me) { has_nic = on_nic(me); });
    for (const std::string& error : startup_errors({.settings = {.timestamps = weft::Timestamps::nic}})) {
        CAPTURE(error);
        CHECK(contains(error, "the adapter's timestamps are required") != has_nic);
    }
}

}  // namespace test::timestamps
