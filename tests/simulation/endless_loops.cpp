// Loops whose operations always end at once must neither starve the rest of the program nor fill its memory.

#include "simulation/seeds.hpp"

#include <weft/coroutine.hpp>

#include <algorithm>
#include <array>
#include <functional>
#include <vector>

namespace test::endless_loops {

using namespace std::chrono_literals;
using weft::Rank;

namespace {

constexpr weft::Message<> data{1};
constexpr int most_rounds = 1000;

weft::Task poll_until(weft::Worker& worker, const weft::Descriptor& word, const bool& is_stopped, int& rounds) {
    weft::Request request;
    worker.post_receive(weft::Match(), {}, {.completion = request});
    EXPECT((co_await request).done());  // from here on it runs as a callback
    for (std::uint64_t value = 0; !is_stopped && ++rounds < most_rounds;) {
        if (rounds == 1) worker.send(worker.self(), data, weft::Bytes());
        worker.get(word, 0, weft::memory_of(value), {.completion = request});
        EXPECT((co_await request).done());
    }
}

}  // namespace

TEST_CASE("wait_any returns each request that has ended, although another ends whenever it is reused") {
    check_seeds({.ranks = 1}, [] {
        weft::Runtime runtime(quiet());
        std::array<weft::Request, 3> requests;
        std::array<int, 3> chosen{};
        for (int round = 0; round < 100; ++round) {
            std::array pointers{requests.data(), &requests[1], &requests[2]};
            ++chosen.at(runtime.worker().wait_any(pointers).value());
        }
        EXPECT(std::ranges::min(chosen) >= 10);
        runtime.close();
    });
}

TEST_CASE("a coroutine whose requests have always ended lets handlers run") {
    check_seeds({.ranks = 1}, [] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        bool is_stopped = false;
        int rounds = 0;
        worker.on(data, [&](weft::Peer /*source*/, weft::Bytes /*bytes*/) { is_stopped = true; });
        weft::Region region = worker.allocate_memory(8);
        const weft::Descriptor word = region.descriptor();
        worker.get(word, 0, {});
        const weft::Task task = poll_until(worker, word, is_stopped, rounds);
        worker.send(worker.self(), weft::Tag{}, {});
        worker.wait_until([&] { return task.done(); });
        task.throw_if_failed();
        EXPECT(rounds > 1 && rounds < 100);
        region.close();
        runtime.close();
    });
}

TEST_CASE("a rank that computes between puts runs its handlers in the blocking ones") {
    const bool is_mapped = GENERATE(false, true);
    check_seeds({}, [=] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        bool is_stopped = false;
        worker.on(data, [&](weft::Peer /*source*/, weft::Bytes /*bytes*/) { is_stopped = true; });
        const weft::Region region = worker.allocate_memory(8);
        const weft::Descriptor word = worker.allgather(region.descriptor())[is_mapped ? 0 : 1];
        if (runtime.rank() == Rank(0)) {
            for (int round = 0; round < 20 && !is_stopped; ++round) {
                if (is_mapped && round != 0)
                    EXPECT(worker.try_put(word, 0, weft::bytes_of(round)).done() && !is_stopped);
                worker.put(word, 0, weft::bytes_of(round));
                weft::simulate_work(100ms);
            }
            EXPECT(is_stopped);
        } else {
            weft::simulate_work(1s);
            worker.send(Rank(0), data, weft::Bytes());
        }
        runtime.close();
    });
}

TEST_CASE("a callback that posts the next operation goes no faster than its receiver") {
    enum class Way : std::uint8_t { message, put, tagged };
    const Way way = GENERATE(Way::message, Way::put, Way::tagged);
    CAPTURE(way);
    check_seeds({}, [=] {
        constexpr int count = 400;
        weft::Options options = way == Way::put ? manual() : quiet();  // a helper would serve the puts
        options.settings.memory = 256 * 1024;
        options.settings.tag_budget = 64 * 1024;
        weft::Runtime runtime(options);
        weft::Worker& worker = runtime.worker();
        std::vector<std::byte> block(2000);
        worker.on(data, [](weft::Peer /*source*/, weft::Bytes /*bytes*/) {});
        const weft::Region region = worker.register_memory(block);
        const weft::Descriptor target = worker.allgather(region.descriptor())[1];
        for (int use = 0; use < 2; ++use) worker.get(target, 0, {});  // the second leaves an attachment
        worker.quiesce();

        int posted = 0;
        const weft::Callback next = [&](const weft::Status& status) {
            EXPECT(status.done());
            if (posted == count) return;
            ++posted;
            if (way == Way::message) worker.send(Rank(1), data, block, {.completion = next});
            if (way == Way::put) worker.put(target, 0, block, {.completion = next});
            if (way == Way::tagged) worker.send(Rank(1), weft::Tag{}, block, {.completion = next});
        };
        if (runtime.rank() == Rank(0)) {
            weft::simulate_work(100ms);
            next({});
            EXPECT(!worker.wait_until([&] { return posted == count; }, 1s) && posted < count / 4);
            worker.wait_until([&] { return posted == count; });
        } else {
            weft::simulate_work(2s);
            for (int received = 0; way == Way::tagged && received < count; ++received)
                worker.receive(weft::Match(), block);
        }
        runtime.close();
    });
}

}  // namespace test::endless_loops
