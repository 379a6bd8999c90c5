// What moves while the program is outside weft.

#include "simulation/seeds.hpp"
#include "support/pattern.hpp"

#include <algorithm>
#include <array>
#include <vector>

using namespace std::chrono_literals;
using test::check_seeds;
using test::quiet;
using weft::Rank;
using weft::simulated_time;

TEST_CASE("whatever has been accepted leaves while its sender computes") {
    const std::size_t size = GENERATE(8, 3000, 20'000, 200'000);
    check_seeds({}, [size] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        constexpr weft::Message<weft::Bytes> data{1};
        const auto source = test::pattern(size, 1);
        std::vector<std::byte> received(size);
        int handled = 0;
        weft::Counter sent;
        worker.on(data, [&](weft::Peer /*source*/, weft::Bytes bytes) { handled += test::matches(bytes, 1) ? 1 : 0; });
        if (runtime.rank() == Rank(0)) {
            for (int count = 0; count < 3; ++count) worker.send(Rank(1), data, source, {.completion = sent});
            worker.send(Rank(1), weft::Tag{1}, source, {.completion = sent});
            weft::simulate_work(10s);
            EXPECT_EQ(sent.successes(), 4);
        } else {
            worker.receive({.tag = {1}}, received, {.timeout = 1s});
            EXPECT(worker.wait_until([&] { return handled == 3; }, 1s) && received == source);
        }
        runtime.close();
    });
}

TEST_CASE("a rank that computes serves one-sided operations, flushes, the closing of regions and posted collectives") {
    check_seeds({}, [] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        std::vector<std::byte> exposed = test::pattern(200'000, runtime.rank().value());
        std::vector<std::byte> local(exposed.size());
        weft::Region region = worker.register_memory(exposed);
        const weft::Descriptor other = worker.allgather(region.descriptor())[1 - worker.index()];
        worker.get(other, 0, local);
        worker.barrier();
        std::array<int, 1> values{1};
        weft::Request reduced;
        worker.allreduce(weft::Reduce::sum, values, values, {.completion = reduced});
        if (runtime.rank() == Rank(0)) {
            const auto source = test::pattern(exposed.size(), 7);
            worker.put(other, 0, source);
            worker.flush();
            worker.get(other, 0, local);
            region.close();
            EXPECT(worker.wait(reduced).done() && local == source && simulated_time() < 1s);
        } else {
            weft::simulate_work(10s);
            EXPECT(reduced.status().done() && values[0] == 2);
        }
        runtime.close();
    });
}

TEST_CASE("a rank that computes fetches a large message that came while it was still in quiesce") {
    check_seeds({}, [] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        constexpr weft::Message<weft::Bytes> data{1};
        const auto source = test::pattern(200'000, 1);
        int handled = 0;
        worker.on(data, [&](weft::Peer /*source*/, weft::Bytes bytes) { handled += test::matches(bytes, 1) ? 1 : 0; });
        for (std::uint32_t round = 0; round < 8; ++round) {
            worker.quiesce();
            const auto start = simulated_time();
            if (runtime.rank() == Rank(round % 2)) {
                worker.send(Rank(1 - round % 2), data, source);
                EXPECT(simulated_time() - start < 500ms);
            } else {
                weft::simulate_work(1s);
            }
        }
        runtime.close();
        EXPECT_EQ(handled, 4);
    });
}

TEST_CASE("a rank that computes fetches the buffers of a message whose list needs several frames") {
    check_seeds({}, [] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        constexpr weft::Message<> data{1};
        const auto source = test::pattern(16, 1);
        const std::vector<weft::Buffer> buffers(400, {source});
        std::size_t received = 0;
        worker.on(data,
                  [&](const weft::Delivery& delivery, weft::Bytes /*bytes*/) { received = delivery.buffers().size(); });
        if (runtime.rank() == Rank(0)) {
            weft::Request sent;
            worker.send(Rank(1), data, weft::Bytes(), {.completion = sent, .buffers = buffers});
            EXPECT(worker.wait(sent, 5s).done());
        } else {
            weft::simulate_work(10s);
        }
        runtime.close();
        EXPECT_EQ(received, runtime.rank() == Rank(1) ? buffers.size() : 0);
    });
}

TEST_CASE("a rank that computes fills its posted receives, however many callbacks then wait") {
    check_seeds({}, [] {
        weft::Options options = quiet();
        options.settings.memory = 256 * 1024;
        weft::Runtime runtime(options);
        weft::Worker& worker = runtime.worker();
        constexpr int count = 2000;
        std::vector<std::byte> buffer(200);
        int ended = 0;
        if (runtime.rank() == Rank(0)) {
            for (int sent = 0; sent < count; ++sent) worker.send(Rank(1), weft::Tag{}, buffer);
            EXPECT(worker.flush(50s) && simulated_time() < 50s);
        } else {
            const auto count_end = [&](const weft::Status& status) { ended += status.done() ? 1 : 0; };
            for (int posted = 0; posted < count; ++posted)
                worker.post_receive(weft::Match(), buffer, {.completion = count_end});
            weft::simulate_work(60s);
        }
        runtime.close();
        EXPECT_EQ(ended, runtime.rank() == Rank(1) ? count : 0);
    });
}

TEST_CASE("the helper runs no handler, callback or placement callback") {
    check_seeds({}, [] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        constexpr weft::Message<weft::Bytes> data{1};
        const std::vector<std::byte> large(100'000);
        std::vector<std::byte> room(large.size());
        int calls = 0;
        const auto place = [&](const weft::Offer& /*offer*/) {
            ++calls;
            return weft::Placement{room};
        };
        worker.on(data, [&](weft::Peer /*source*/, weft::Bytes /*bytes*/) { ++calls; }, {.place = place});
        const auto count = [&](const weft::Status& /*status*/) { ++calls; };
        const Rank other(1 - runtime.rank().value());
        worker.send(other, data, large, {.completion = count});
        worker.send(other, data, weft::Bytes(), {.completion = count});
        weft::simulate_work(1s);
        EXPECT_EQ(calls, 0);
        runtime.close();
        EXPECT_EQ(calls, 5);
    });
}

TEST_CASE("a busy rank answers pings, so a limit on silence does not fail it") {
    check_seeds({}, [] {
        weft::Runtime runtime(quiet(1s));
        runtime.worker().barrier();
        if (runtime.rank() == Rank(0)) weft::simulate_work(10s);
        runtime.close();
    });
}

TEST_CASE("with no helper, a send that has ended needs no other call of its sender's") {
    const std::size_t size = GENERATE(8, 3000, 16'384, 65'536);
    const bool is_tagged = GENERATE(false, true);
    check_seeds({}, [=] {
        weft::Runtime runtime(test::manual());
        weft::Worker& worker = runtime.worker();
        constexpr weft::Message<weft::Bytes> data{1};
        std::vector<std::byte> buffer(size);
        constexpr int count = 3;
        int arrived = 0;
        worker.on(data, [&](weft::Peer /*source*/, weft::Bytes /*bytes*/) { ++arrived; });
        if (runtime.rank() == Rank(0)) {
            weft::Counter sent;
            for (int number = 0; number < count; ++number) {
                is_tagged ? worker.send(Rank(1), weft::Tag{1}, buffer, {.completion = sent})
                          : worker.send(Rank(1), data, buffer, {.completion = sent});
            }
            while (sent.successes() != count) worker.progress();
            weft::simulate_work(10s);
        } else {
            for (; is_tagged && arrived < count; ++arrived) worker.receive({.tag = {1}}, buffer, {.timeout = 1s});
            EXPECT(worker.wait_until([&] { return arrived == count; }, 1s));
        }
        runtime.close();
    });
}

TEST_CASE("posting on a region for the first time does not wait for its owner") {
    check_seeds({}, [] {
        weft::Runtime runtime(test::manual());
        weft::Worker& worker = runtime.worker();
        std::array<std::uint64_t, 3> exposed{7};
        const weft::Region region = worker.register_memory(weft::memory_of(exposed));
        const weft::Descriptor owner = worker.allgather(region.descriptor())[1];
        if (runtime.rank() == Rank(1)) {
            weft::simulate_work(10s);
        } else {
            std::uint64_t got = 0;
            const std::uint64_t given = 8;
            weft::Counter ended;
            worker.get(owner, 0, weft::memory_of(got), {.completion = ended});
            worker.put(owner, 8, weft::bytes_of(given), {.completion = ended});
            worker.atomic(owner, 16, weft::Atomic<std::uint64_t>{weft::AtomicOp::add, 9});
            EXPECT(simulated_time() < 1s);
            worker.wait(ended, 2);
            EXPECT_EQ(got, 7);
        }
        worker.quiesce();
        EXPECT(runtime.rank() == Rank(0) || (exposed[1] == 8 && exposed[2] == 9));
        runtime.close();
    });
}
