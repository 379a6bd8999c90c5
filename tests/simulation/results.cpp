// Calls that must give the right result or an error, and never a wrong result.

#include "simulation/seeds.hpp"
#include "support/pattern.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <vector>

using namespace std::chrono_literals;
using test::check_seeds;
using test::quiet;
using weft::Rank;

TEST_CASE("a wait on a counter throws its first failure, once all of its operations have ended") {
    check_seeds({.ranks = 1}, [] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        weft::Counter counter;
        std::uint32_t room = 0;
        worker.post_receive(weft::Match{}, weft::memory_of(room), {.completion = counter});
        worker.send(worker.self(), weft::Tag{0}, weft::bytes_of(std::uint64_t{1}), {.completion = counter});
        worker.post_receive(weft::Match{}, {}, {.completion = counter, .timeout = 1s});
        EXPECT(!worker.wait(counter, 3, 100ms));
        EXPECT_ERROR(worker.wait(counter, 3), "truncated: a message of 8 bytes");
        EXPECT(counter.errors() == 2 && counter.status().code() == weft::Code::truncated);
        runtime.close();
    });
}

TEST_CASE("an interrupted sum is resumed only by the same call") {
    check_seeds({}, [] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        constexpr weft::Message<void> fault{1};
        worker.on(fault, [](weft::Peer /*source*/) { throw weft::Error(weft::Code::rejected, "of the handler"); });
        if (runtime.rank() == Rank(0)) {
            worker.send(worker.self(), fault);
            EXPECT_ERROR(worker.sum(1), "of the handler");
            EXPECT_ERROR(worker.sum(100), "invalid_argument: an error has interrupted the allreduce");
        } else {
            weft::simulate_work(1s);
        }
        EXPECT_EQ(worker.sum(1), 2);
        EXPECT_EQ(worker.sum(100), 200);
        runtime.close();
    });
}

TEST_CASE("a NaN wins in min and max, whichever rank holds it") {
    check_seeds(
        {.ranks = 5},
        [] {
            weft::Runtime runtime(quiet());
            weft::Worker& worker = runtime.worker();
            for (const weft::Reduce op : {weft::Reduce::min, weft::Reduce::max}) {
                // Element i has the NaN on rank i, and there are enough for both algorithms.
                for (const std::size_t size : {6, 3000}) {
                    std::vector<float> values(size, static_cast<float>(worker.index()));
                    values[worker.index()] = std::nanf("");
                    std::vector<float> at_root(size);
                    worker.reduce(Rank(2), op, values, at_root);
                    worker.allreduce(op, values, values);
                    for (const auto& result : {values, worker.index() == 2 ? at_root : values}) {
                        EXPECT(std::all_of(result.begin(), result.begin() + 5,
                                           [](float value) { return std::isnan(value); }));
                        EXPECT_EQ(result[5], op == weft::Reduce::min ? 0 : 4);
                    }
                }
            }
            runtime.close();
        },
        2);
}

TEST_CASE("an alltoall whose blocks overlap those that it receives is right") {
    const std::size_t size = GENERATE(8, 5000, 70'000);
    const std::size_t shift = GENERATE(0, 3);
    check_seeds(
        {.ranks = 4},
        [=] {
            weft::Runtime runtime(quiet());
            weft::Worker& worker = runtime.worker();
            std::vector<std::byte> memory(4 * size + shift);
            std::vector<weft::Bytes> to;
            std::vector<std::span<std::byte>> from;
            for (std::uint32_t member = 0; member < 4; ++member) {
                const auto block = std::span(memory).subspan(member * size, size);
                std::ranges::copy(test::pattern(size, 4 * worker.index() + member), block.begin());
                to.emplace_back(block);
                from.push_back(std::span(memory).subspan(member * size + shift, size));
            }
            worker.alltoall(to, from);
            for (std::uint32_t member = 0; member < 4; ++member)
                EXPECT(test::matches(from[member], 4 * member + worker.index()));
            from[3] = from[0];
            EXPECT_ERROR(worker.alltoall(to, from), "invalid_argument: two of the buffers");
            runtime.close();
        },
        2);
}

TEST_CASE("a put or get that would overwrite what it reads or writes is refused") {
    check_seeds(
        {.ranks = 1},
        [] {
            weft::Runtime runtime(quiet());
            weft::Worker& worker = runtime.worker();
            std::vector<std::byte> memory = test::pattern(100'000, 1);
            const std::span all(memory);
            std::array<std::byte, 16> other{};
            const weft::Region region = worker.register_memory(memory);
            const weft::Descriptor own = region.descriptor();
            const std::array<weft::PutSegment, 2> puts{{{8, other}, {0, other}}};
            const std::array<weft::GetSegment, 2> gets{{{0, other}, {16, std::span(other).last(1)}}};
            EXPECT_ERROR(worker.put(own, puts), "invalid_argument: what a put writes overlaps");
            EXPECT_ERROR(worker.get(own, gets), "invalid_argument: what a get writes overlaps");
            EXPECT_ERROR(worker.put(own, 8, all.first(50'000)), "invalid_argument: what a put writes overlaps");
            EXPECT_ERROR(worker.get(own, 0, all.subspan(8, 50'000)), "invalid_argument: what a get writes overlaps");
            worker.put(own, 0, all);
            worker.flush();
            EXPECT(test::matches(memory, 1));
            worker.put(own, 8, all.first(100));
            worker.flush();
            EXPECT(test::matches(all.subspan(8, 100), 1));
            runtime.close();
        },
        2);
}

TEST_CASE("large messages that are all placed in the same memory each reach their handler whole") {
    check_seeds({.ranks = 3}, [] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        constexpr weft::Message<weft::Bytes> block{1};
        std::vector<std::byte> room(100'000);
        int whole = 0;
        int offers = 0;
        const auto place = [&](const weft::Offer& /*offer*/) {
            ++offers;
            return weft::Placement{room};
        };
        const auto handle = [&](const weft::Delivery& delivery, weft::Bytes payload) {
            whole += test::matches(payload, delivery.immediate().value()) ? 1 : 0;
        };
        worker.on(block, handle, {.place = place});
        std::vector<std::vector<std::byte>> sources;
        weft::Counter sent;
        for (std::uint32_t key = 10 * runtime.rank().value(); sources.size() < 4; ++key) {
            worker.send(Rank(0), block, sources.emplace_back(test::pattern(room.size(), key)), {key, sent});
        }
        worker.quiesce();
        EXPECT(runtime.rank() != Rank(0) || (whole == 12 && offers == 12));

        if (runtime.rank() == Rank(0)) {
            const std::array<weft::Buffer, 2> buffers{{{sources[0]}, {sources[1]}}};
            EXPECT_ERROR(worker.send(Rank(0), block, weft::Bytes(), {.buffers = buffers}), "rejected: ");
            EXPECT_ERROR(worker.progress(), "overlapping memory for two buffers");
        }
        runtime.close();
    });
}

TEST_CASE("members may know a group by different ids, and every operation finds it") {
    check_seeds({.ranks = 3}, [] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        for (std::uint32_t round = 0; round < 3; ++round) {
            static_cast<void>(worker.split(round < worker.index() ? std::optional(0U) : std::nullopt));
        }
        const std::array groups{worker.split(0U), worker.split(0U)};
        constexpr weft::Message<std::size_t> number{1};
        constexpr weft::Message<void> written{2};
        constexpr weft::Call<void, std::size_t> which{3};
        int handled = 0;
        for (std::size_t index = 0; index < 2; ++index) {
            const auto note = [&handled, index](std::size_t value) { handled += value == index ? 1 : 1000; };
            groups[index]->on(number, [note](weft::Peer /*source*/, std::size_t value) { note(value); });
            groups[index]->on(written, [note](const weft::Delivery& delivery) { note(delivery.immediate().value()); });
            groups[index]->on(which, [index](weft::Peer /*source*/) { return index; });
        }
        std::size_t exposed = 0;
        const weft::Region region = worker.register_memory(weft::memory_of(exposed));
        const Rank next((worker.index() + 1) % 3);
        const weft::Descriptor target = worker.allgather(region.descriptor())[next.value()];
        for (std::size_t turn = 0; turn < 40; ++turn) groups[turn / 5 % 2]->send(next, number, turn / 5 % 2);
        for (std::size_t index = 0; index < 2; ++index) {
            weft::Group& group = *groups[index];
            worker.put(target, 0, weft::bytes_of(index),
                       {.notify = weft::Notification{written, static_cast<std::uint32_t>(index), &group}});
            group.send(next, weft::Tag{0}, weft::bytes_of(index));
            std::size_t got = 9;
            group.receive(weft::Match{}, weft::memory_of(got));
            EXPECT(got == index && group.call(next, which) == index && group.sum(1) == 3);
        }
        worker.quiesce();
        EXPECT_EQ(handled, 42);
        runtime.close();
    });
}

// Some seeds give the ranks shared segments, and the largest size takes another algorithm.
TEST_CASE("the bits of an allreduce depend on neither its size nor where its members are") {
    const std::uint32_t ranks = GENERATE(2U, 3U, 6U, 11U);
    std::set<double> sums;
    for (const std::uint32_t per_host : {1U, 4U}) {
        check_seeds(
            {.ranks = ranks, .ranks_per_host = per_host},
            [&] {
                weft::Runtime runtime(quiet());
                const double own = std::pow(-3.7, runtime.rank().value() * 5 % 7) / 3;
                for (const std::size_t count : {1U, 29U, 30U, 5000U}) {
                    std::vector<double> values(count, own);
                    runtime.worker().allreduce(weft::Reduce::sum, values, values);
                    sums.insert(values.begin(), values.end());
                }
                runtime.close();
            },
            9);
    }
    CHECK(sums.size() == 1);
}

TEST_CASE("a loop of collectives that never have to wait still runs handlers") {
    check_seeds({}, [] {
        weft::Runtime runtime(quiet());
        weft::Worker& worker = runtime.worker();
        constexpr weft::Message<void> stop{1};
        bool has_stopped = false;
        worker.on(stop, [&](weft::Peer /*source*/) { has_stopped = true; });
        if (runtime.rank() == Rank(1)) worker.send(Rank(0), stop);
        for (bool is_last = false; !is_last;) {
            is_last = has_stopped;
            worker.broadcast(Rank(0), weft::memory_of(is_last));
        }
        runtime.close();
    });
}

TEST_CASE("a worker that spins on its own allocated memory still runs handlers") {
    const bool is_shared = GENERATE(false, true);
    check_seeds({}, [&] {
        weft::Options options = quiet();
        options.shared_workers = is_shared;
        weft::Runtime runtime(options);
        weft::Worker& worker = runtime.worker();
        const weft::Region region = worker.allocate_memory(16);
        constexpr weft::Message<std::size_t> set{1};
        worker.on(set, [&](weft::Peer /*source*/, std::size_t offset) { region.memory()[offset] = std::byte{1}; });
        const Rank other(1 - runtime.rank().value());
        worker.send(other, set, 0);
        for (std::uint64_t word = 0; word == 0;) worker.get(region.descriptor(), 0, weft::memory_of(word));
        weft::simulate_work(1ms);
        worker.send(other, set, 8);
        while (worker.fetch_atomic(region.descriptor(), 8, weft::Atomic<std::uint64_t>{}) == 0) {
        }
        runtime.close();
    });
}
