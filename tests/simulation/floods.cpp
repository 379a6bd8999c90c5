// No peer holds more than its share, and nothing that MPI allows blocks for ever.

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

namespace {

weft::Options with_tag_budget(std::size_t bytes) {
    return {.settings = {.memory = 2 << 20, .tag_budget = bytes, .log = weft::LogLevel::off}};
}

void send_many(weft::Worker& worker, int count, std::size_t size) {
    const std::vector<std::byte> bytes(size);
    while (count-- != 0) worker.send(Rank(0), weft::Tag{5}, bytes);
}

void receive_many(weft::Worker& worker, int count, std::size_t size) {
    std::vector<std::byte> bytes(size);
    while (count-- != 0) worker.receive({.tag = {5}}, bytes);
}

void wait_behind_a_flood(const std::string& waiting, int count, std::size_t size) {
    weft::Runtime runtime(with_tag_budget(512 << 10));
    weft::Worker& worker = runtime.worker();
    constexpr weft::Message<void> over{1};
    bool is_over = false;
    worker.on(over, [&](weft::Peer /*source*/) { is_over = true; });
    const bool is_passed_on = waiting == "other";
    if (runtime.rank() == Rank(1)) send_many(worker, count, size);
    if (waiting == "barrier") worker.barrier();
    if (waiting == "handler" && runtime.rank() == Rank(1)) worker.send(Rank(0), over);
    if (waiting == "handler" && runtime.rank() == Rank(0)) worker.wait_until([&] { return is_over; });
    if (runtime.rank() == Rank(1)) worker.send(Rank(is_passed_on ? 2 : 0), weft::Tag{6}, {});
    if (runtime.rank() == Rank(2) && is_passed_on) {
        worker.receive({.tag = {6}}, {});
        worker.send(Rank(0), weft::Tag{6}, {});
    }
    if (runtime.rank() == Rank(0)) {
        weft::Match last{.tag = {6}};
        if (waiting != "any") last.source = Rank(is_passed_on ? 2 : 1);
        if (waiting == "probe") worker.wait_until([&] { return worker.peek(last).has_value(); });
        worker.receive(last, {});
        receive_many(worker, count, size);
    }
    runtime.close();
}

}  // namespace

TEST_CASE("unexpected messages block no later receive, probe, collective or active message") {
    const auto [count, size] = GENERATE(std::pair(5000, 8), std::pair(100, 20'000));
    const std::string waiting = GENERATE("named", "any", "other", "probe", "barrier", "handler");
    CAPTURE(size, waiting);
    check_seeds({.ranks = 3}, [=, count = count, size = size] { wait_behind_a_flood(waiting, count, size); }, 2);
}

TEST_CASE("past the limit on unexpected messages comes an error that names the sender and the tag") {
    const std::size_t size = GENERATE(8, 20'000);
    check_seeds(
        {},
        [size] {
            weft::Runtime runtime(with_tag_budget(64 << 10));
            const int count = size == 8 ? 5000 : 100;
            if (runtime.rank() == Rank(1)) {
                send_many(runtime.worker(), count, size);
            } else {
                EXPECT_ERROR(runtime.worker().receive({.tag = {6}}, {}), " from rank 1, such as one with tag 5");
                EXPECT(runtime.worker().statistics().tagged_held_bytes <= 1U << 20U);
                receive_many(runtime.worker(), count, size);
            }
            runtime.close();
        },
        3);
}

TEST_CASE("a rank that computes with a receive posted gets no error from a flood") {
    check_seeds(
        {},
        [] {
            weft::Runtime runtime(with_tag_budget(16 << 10));
            weft::Worker& worker = runtime.worker();
            constexpr int count = 5000;
            if (runtime.rank() == Rank(1)) {
                send_many(worker, count, 8);
                worker.send(Rank(0), weft::Tag{6}, {});
            } else {
                weft::Request last;
                worker.post_receive({Rank(1), {6}}, {}, {.completion = last});
                weft::simulate_work(10s);
                receive_many(worker, count, 8);
                worker.wait(last).throw_if_failed();
            }
            runtime.close();
        },
        2);
}

TEST_CASE("tagged replies that are never received end in an error, at the limit of the overdraft") {
    check_seeds(
        {},
        [] {
            weft::Options options = with_tag_budget(16 << 10);
            options.settings.backlog = 64 << 10;
            weft::Runtime runtime(options);
            weft::Worker& worker = runtime.worker();
            constexpr weft::Message<void> ask{1};
            const std::vector<std::byte> reply(8000);
            worker.on(ask, [&](weft::Peer source) { worker.send(source, weft::Tag{5}, reply); });
            if (runtime.rank() == Rank(0)) {
                EXPECT_ERROR(worker.wait_until([] { return false; }, 10s), "backlog_full: ");
            } else {
                for (int count = 0; count < 3000; ++count) worker.send(Rank(0), ask);
                weft::simulate_work(10s);
            }
        },
        2);
}

TEST_CASE("a flood that blocks nothing still slows its sender") {
    check_seeds(
        {},
        [] {
            weft::Runtime runtime(with_tag_budget(64 << 10));
            weft::Worker& worker = runtime.worker();
            if (runtime.rank() == Rank(1)) {
                send_many(worker, 1000, 8);
                EXPECT(simulated_time() > 10s);
            } else {
                EXPECT(!worker.wait_until([] { return false; }, 10s));
                EXPECT(worker.statistics().tagged_held_bytes <= 64 << 10);
                receive_many(worker, 1000, 8);
            }
            runtime.close();
        },
        3);
}

TEST_CASE("a handler can answer each of a flood of messages with one operation") {
    const std::string answer = GENERATE("get", "put", "call", "send", "tagged");
    check_seeds(
        {},
        [&] {
            weft::Runtime runtime(with_tag_budget(16 << 10));
            weft::Worker& worker = runtime.worker();
            constexpr weft::Message<std::uint64_t> ask{1};
            constexpr weft::Message<weft::Bytes> reply{2};
            constexpr weft::Call<void, void> nothing{3};
            constexpr std::uint64_t count = 4000;
            std::array<std::byte, 512> memory{};
            const weft::Region region = worker.register_memory(memory);
            weft::Descriptor asker;
            weft::Counter ended;
            worker.on(reply, [](weft::Peer /*source*/, weft::Bytes /*bytes*/) {});
            worker.on(nothing, [](weft::Peer /*source*/) {});
            worker.on(ask, [&](weft::Peer source, std::uint64_t /*number*/) {
                if (answer == "get") worker.get(asker, 0, memory, {.completion = ended});
                if (answer == "put") worker.put(asker, 0, memory, {.remote_completion = ended});
                if (answer == "call") worker.call(source, nothing, {}, {.completion = ended});
                if (answer == "send") worker.send(source, reply, memory, {.completion = ended});
                if (answer == "tagged") worker.send(source, weft::Tag{5}, memory, {.completion = ended});
            });
            asker = worker.allgather(region.descriptor())[0];
            worker.barrier();
            for (std::uint64_t number = 0; runtime.rank() == Rank(0) && number < count; ++number)
                worker.send(Rank(1), ask, number);
            if (runtime.rank() == Rank(0) && answer == "tagged") receive_many(worker, count, memory.size());
            worker.quiesce();
            EXPECT_EQ(ended.successes(), runtime.rank() == Rank(1) ? count : 0);
            runtime.close();
        },
        2);
}

TEST_CASE("senders that stop in the middle of large messages keep no other sender's from being handled") {
    const std::uint32_t stopped = GENERATE(1U, 3U);
    check_seeds(
        {.ranks = stopped + 2},
        [stopped] {
            constexpr std::size_t limit = 2 << 20;
            weft::Runtime runtime(
                test::manual({.settings = {.allocation_limit = limit, .log = weft::LogLevel::off, .rma = false}}));
            weft::Worker& worker = runtime.worker();
            constexpr weft::Message<weft::Bytes> data{1};
            std::uint32_t handled = 0;
            worker.on(data, [&](weft::Peer /*source*/, weft::Bytes /*bytes*/) { ++handled; });
            worker.quiesce();
            const std::vector<std::byte> largest(limit);
            weft::Request request;
            if (runtime.rank() == Rank(1)) {
                weft::simulate_work(2s);
                // The second budget has room for one such sender. After that only small messages pass.
                worker.send(Rank(0), data, weft::Bytes(largest).first(stopped == 1 ? limit : 64 << 10),
                            {.timeout = 5s});
            } else if (runtime.rank() != Rank(0)) {
                worker.call(Rank(0), weft::Call<void, void>{2}, {}, {.completion = request});  // makes the connection
                static_cast<void>(worker.wait(request));
                worker.send(Rank(0), data, largest, {.completion = request});
                worker.push();
                weft::simulate_work(30s);
            }
            runtime.close();
            EXPECT_EQ(handled, runtime.rank() == Rank(0) ? stopped + 1 : 0);
        },
        3);
}

TEST_CASE("many senders that stop with large messages announced keep no other sender's from being fetched") {
    check_seeds(
        {.ranks = 40},
        [] {
            weft::Runtime runtime(
                test::manual({.settings = {.memory = 2 << 20, .log = weft::LogLevel::off, .rma = false}}));
            weft::Worker& worker = runtime.worker();
            constexpr weft::Message<weft::Bytes> data{1};
            worker.on(data, [](weft::Peer /*source*/, weft::Bytes /*bytes*/) {});
            const std::vector<std::byte> large(20'000);
            worker.send(Rank(0), data, large);  // makes the connection
            worker.quiesce();
            weft::simulate_work(1s);
            weft::Counter sent;
            if (runtime.rank() == Rank(1)) {
                weft::simulate_work(2s);
                worker.send(Rank(0), data, large, {.timeout = 5s});
            } else if (runtime.rank() != Rank(0)) {
                for (int count = 0; count < 16; ++count) worker.send(Rank(0), data, large, {.completion = sent});
                worker.push();
                weft::simulate_work(30s);
            }
            runtime.close();
        },
        2);
}
