#include "support/streams.hpp"

#include <poll.h>
#include <sched.h>

#include <array>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <thread>

namespace test::progress {

using weft::Peer;
using weft::Rank;
using Clock = std::chrono::steady_clock;

namespace {

constexpr weft::Message<int> number{1};

std::size_t progress_threads() {
    std::size_t count = 0;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
        std::string name;
        std::ifstream(task.path() / "comm") >> name;
        count += name == "weft-progress" ? 1U : 0U;
    }
    return count;
}

std::uint64_t frames_tried(const Member& me) {
    const weft::Statistics counts = me.worker.statistics();
    return counts.frames_sent + counts.retries;
}

// The provider may have refused a frame of an earlier call, which the next push would send.
void send_what_is_left(Member& me) {
    me.until([&] {
        const std::uint64_t before = frames_tried(me);
        me.worker.push();
        return frames_tried(me) == before;
    });
}

void leave_to_helper_until_tagged_arrives(Member& me) {
    for (const auto deadline = Clock::now() + patience; !me.worker.peek({}); std::this_thread::yield())
        EXPECT(Clock::now() < deadline);
}

void ping_pong(Member& me, int rounds) {
    int received = 0;
    me.worker.on(number, [&](Peer /*source*/, int value) { EXPECT_EQ(value, received++); });
    me.start();
    for (int round = 0; round < rounds; ++round) {
        if (me.rank == 0) me.worker.send(me.next, number, round);
        me.until([&] { return received > round; });
        if (me.rank == 1) me.worker.send(me.next, number, round);
    }
    me.runtime.close();
}

}  // namespace

TEST_CASE("messages go back and forth in each way of waiting") {
    const weft::Wait wait = GENERATE(weft::Wait::adaptive, weft::Wait::spin, weft::Wait::yield, weft::Wait::sleep);
    run_job({.settings = {.wait = wait}}, [&](Member& me) { ping_pong(me, wait == weft::Wait::spin ? 20 : 300); });
}

TEST_CASE("a wait sends what was packed before it first polls") {
    const bool is_shared = GENERATE(false, true);
    const auto share = [&](std::uint32_t /*rank*/, weft::Options& options) { options.shared_workers = is_shared; };
    run_job({.ranks = 1, .adjust = share, .mode = Mode::manual}, [](Member& me) {
        int received = 0;
        me.worker.on(number, [&](Peer /*source*/, int /*value*/) { ++received; });
        me.start();
        for (int value = 0; value < 3; ++value) me.worker.send(me.worker.self(), number, value);
        EXPECT(me.worker.wait_until([&] { return received != 0; }, patience));
        EXPECT_EQ(received, 3);
        me.runtime.close();
    });
}

TEST_CASE("a large message that is received or discarded after its arrival is answered within that call") {
    const bool discards = GENERATE(false, true);
    run_job({.settings = {.rma = false}, .mode = Mode::manual}, [&](Member& me) {
        std::vector<std::byte> buffer(100'000);
        me.start();
        if (me.rank == 0) me.worker.send(me.next, weft::Tag{}, buffer);
        if (me.rank == 1) {
            me.until([&] { return me.worker.peek({}).has_value(); });
            const std::uint64_t before = frames_tried(me);
            weft::Request received;
            if (discards) me.worker.discard(*me.worker.claim({}));
            if (!discards) me.worker.post_receive(weft::Match(), buffer, {.completion = received});
            EXPECT(frames_tried(me) > before);
            me.until([&] { return !received.status().pending(); });
        }
        me.runtime.close();
    });
}

TEST_CASE("a posted collective asks for a step that has been offered, within the call") {
    std::atomic<std::uint64_t> sent_by_root = 0;
    run_job({.settings = {.rma = false}, .mode = Mode::manual}, [&](Member& me) {
        std::vector<std::byte> buffer(1'000'000);
        weft::Request ended;
        const auto broadcast = [&] {
            send_what_is_left(me);
            const std::uint64_t before = frames_tried(me);
            me.worker.broadcast(Rank(0), buffer, {.completion = ended});
            EXPECT(frames_tried(me) > before);
        };
        me.worker.barrier();
        if (me.rank == 0) {
            broadcast();
            send_what_is_left(me);
            sent_by_root = me.worker.statistics().frames_sent;
        }
        me.meet_while_progressing(true);
        if (me.rank == 1) {
            me.until([&] { return me.worker.statistics().frames_received >= sent_by_root; });
            broadcast();
        }
        me.until([&] { return ended.status().done(); });
        me.runtime.close();
    });
}

TEST_CASE("the first get or put of a burst leaves whole within the call") {
    const bool puts = GENERATE(false, true);
    run_job({.settings = {.rma = false}, .mode = Mode::manual}, [&](Member& me) {
        std::vector<std::byte> memory(20'000);
        std::vector<std::byte> own(memory.size());
        const weft::Region region = me.worker.register_memory(memory);
        const weft::Descriptor next = me.worker.allgather(region.descriptor())[me.next.value()];
        for (int use = 0; use < 2; ++use) me.worker.get(next, 0, own);  // the second leaves an attachment
        me.worker.quiesce();
        send_what_is_left(me);
        weft::Request ended;
        const std::uint64_t retries = me.worker.statistics().retries;
        if (me.rank == 0 && puts) me.worker.put(next, 0, own, {.completion = ended});
        if (me.rank == 0 && !puts) me.worker.get(next, 0, own, {.completion = ended});
        const weft::Statistics posted = me.worker.statistics();
        me.worker.push();
        EXPECT(me.worker.statistics().frames_sent == posted.frames_sent || posted.retries != retries);
        me.until([&] { return ended.status().done(); });
        me.runtime.close();
    });
}

TEST_CASE("a wait that has nothing to wait for runs the handlers of what the helper has taken in") {
    enum class Way : std::uint8_t { receive, claim, request, predicate, flush };
    const Way way = GENERATE(Way::receive, Way::claim, Way::request, Way::predicate, Way::flush);
    run_job({.mode = Mode::helper}, [&](Member& me) {
        bool is_handled = false;
        const std::unique_ptr<weft::Group> group = me.worker.split(0);
        group->on(number, [&](Peer /*source*/, int /*value*/) { is_handled = true; });
        me.meet();
        if (me.rank == 0) {
            group->send(me.next, number, 0);
            me.worker.send(me.next, weft::Tag{}, {});
        } else {
            leave_to_helper_until_tagged_arrives(me);
            EXPECT(!is_handled);
            weft::Request request;
            if (way == Way::receive) me.worker.receive(weft::Match(), {});
            if (way == Way::claim) me.worker.receive(*me.worker.claim({}), {});
            if (way > Way::claim) me.worker.post_receive(weft::Match(), {}, {.completion = request});
            if (way == Way::request) EXPECT(me.worker.wait(request).done());
            if (way == Way::predicate) me.worker.wait_until([] { return true; });
            if (way == Way::flush) me.worker.flush();
            EXPECT(is_handled);
        }
        me.meet_while_progressing(me.rank == 0);
        me.runtime.close();
    });
}

TEST_CASE("a wait that has nothing to wait for gives on_error what the helper has found") {
    enum class Way : std::uint8_t { receive, flush, mapped_put };
    const Way way = GENERATE(Way::receive, Way::flush, Way::mapped_put);
    run_job({.mode = Mode::helper}, [&](Member& me) {
        int errors = 0;
        const weft::Region own = me.worker.allocate_memory(sizeof(errors));
        me.worker.get(own.descriptor(), 0, {});
        me.worker.flush();
        me.worker.on_error([&](const std::exception_ptr& /*error*/) { ++errors; });
        std::unique_ptr<weft::Group> group = me.worker.split(0);
        if (me.rank == 1) group.reset();
        me.worker.progress();
        me.meet();
        if (me.rank == 0) {
            group->send(me.next, weft::Tag{}, {});
            me.worker.send(me.next, weft::Tag{}, {});
        } else {
            leave_to_helper_until_tagged_arrives(me);
            if (way == Way::receive) me.worker.receive(weft::Match(), {});
            if (way == Way::flush) me.worker.flush();
            if (way == Way::mapped_put) me.worker.put(own.descriptor(), 0, weft::bytes_of(errors));
            EXPECT_EQ(errors, 1);
            if (way != Way::receive) me.worker.receive(weft::Match(), {});
        }
        me.meet_while_progressing(me.rank == 0);
        me.runtime.close();
    });
}

TEST_CASE("a wait on an idle worker returns when its time is up, and not before") {
    run_job({.ranks = 1}, [](Member& me) {
        me.start();
        // A busy machine may delay any one wait, but not all. The timeout is no multiple of the longest sleep.
        Clock::duration shortest = Clock::duration::max();
        for (int attempt = 0; attempt < 20 && shortest >= 135ms; ++attempt) {
            const Clock::time_point start = Clock::now();
            EXPECT(!me.worker.wait_until([] { return false; }, 120ms));
            shortest = std::min(shortest, Clock::now() - start);
        }
        EXPECT(shortest >= 120ms && shortest < 135ms);
        EXPECT(!me.worker.wait_until([] { return false; }, 0s) && !me.worker.wait_until([] { return false; }, -1s));
        me.worker.stop();
        me.runtime.close();
    });
}

TEST_CASE("with a progress thread, sends arrive with no further call") {
    run_job({.mode = target().mode == Mode::handlers ? Mode::handlers : Mode::thread}, [](Member& me) {
        Streams streams(me, cycle({8, 100}));
        const auto source = pattern(2'000'000, 1);
        bool large_came = false;
        me.worker.on(weft::Message<>{2},
                     [&](Peer /*source*/, weft::Bytes payload) { large_came = matches(payload, 1); });
        me.start();
        weft::Request request;
        if (me.rank == 0) {
            me.worker.send(me.next, weft::Message<>{2}, source, {.completion = request});
            streams.send(me.next, 100);
        } else {
            me.until([&] { return streams.total() == 100 && large_came; });
        }
        me.meet();
        me.runtime.close();
    });
}

TEST_CASE("a progress thread that was not asked to run handlers takes messages and runs none") {
    run_job({.mode = Mode::thread}, [](Member& me) {
        const std::thread::id own = std::this_thread::get_id();
        Streams streams(me, cycle({100}));
        streams.also = [&](const weft::Delivery& /*delivery*/, std::uint64_t /*number*/) {
            EXPECT(std::this_thread::get_id() == own);
        };
        if (me.rank == 0) {
            streams.send(me.next, 500);
            EXPECT(me.worker.flush(patience));
        }
        me.meet();
        EXPECT_EQ(streams.total(), 0);
        me.runtime.close();
        EXPECT_EQ(streams.total(), me.rank == 1 ? 500 : 0);
    });
}

TEST_CASE("a pinned progress thread runs the handlers from start until stop") {
    run_job({.ranks = 1, .mode = Mode::manual}, [](Member& me) {
        const auto cpu = static_cast<unsigned>(sched_getcpu());
        std::atomic<int> handled = 0;
        std::thread::id where;
        cpu_set_t allowed{};
        me.worker.on(number, [&](Peer /*source*/, int /*value*/) {
            where = std::this_thread::get_id();
            sched_getaffinity(0, sizeof(allowed), &allowed);
            ++handled;
            handled.notify_all();
        });
        EXPECT_EQ(progress_threads(), 0);
        EXPECT_ERROR(me.worker.start({.cpu = 100'000}), "cannot pin the progress thread to CPU 100000");

        me.worker.start({.run_handlers = true, .cpu = cpu});
        EXPECT(progress_threads() >= 1);
        me.worker.send(me.next, number, 0);
        handled.wait(0);
        me.worker.stop();
        EXPECT(where != std::this_thread::get_id() && CPU_COUNT(&allowed) == 1 && CPU_ISSET(cpu, &allowed));

        me.worker.send(me.next, number, 0);
        me.runtime.close();
        EXPECT(handled == 2 && where == std::this_thread::get_id());
    });
}

TEST_CASE("the descriptor becomes readable when a message comes") {
    run_job({.mode = target().mode == Mode::thread ? Mode::thread : Mode::manual}, [](Member& me) {
        bool came = false;
        me.worker.on(number, [&](Peer /*source*/, int /*value*/) { came = true; });
        me.worker.barrier();
        while (!me.worker.arm()) me.worker.progress();
        me.meet();
        if (me.rank == 0) {
            me.worker.send(me.next, number, 0);
            EXPECT(me.worker.flush(patience));
        }
        for (pollfd readable{me.worker.descriptor(), POLLIN, 0}; me.rank == 1 && !came;) {
            EXPECT_EQ(poll(&readable, 1, 60'000), 1);
            do {
                me.worker.progress();
            } while (!me.worker.arm());
        }
        me.runtime.close();
    });
}

TEST_CASE("one thread waits on several workers at once, and closes them all") {
    const auto adjust = [](std::uint32_t /*rank*/, weft::Options& options) { options.workers = 3; };
    run_job({.settings = {.wait = weft::Wait::sleep}, .adjust = adjust}, [](Member& me) {
        std::array<weft::Worker*, 3> workers{};
        std::atomic<int> hops = 0;
        for (std::uint16_t index = 0; index < 3; ++index) {
            weft::Worker& worker = *(workers[index] = &me.runtime.worker(index));
            EXPECT(worker.self() == Peer(Rank(me.rank), index));
            worker.on(number, [&, index](Peer source, int left) {
                EXPECT(source == Peer(me.next, static_cast<std::uint16_t>((index + 2) % 3)));
                ++hops;
                if (left != 0)
                    worker.send(Peer(me.next, static_cast<std::uint16_t>((index + 1) % 3)), number, left - 1);
            });
        }
        me.start();
        me.worker.send(Peer(me.next, 1), number, 299);
        EXPECT(weft::wait_until(workers, [&] { return hops == 300; }, patience));
        me.runtime.close();
    });
}

TEST_CASE("each worker of a process can have a thread of its own") {
    const auto adjust = [](std::uint32_t /*rank*/, weft::Options& options) { options.workers = 2; };
    run_job({.adjust = adjust}, [](Member& me) {
        std::array<int, 2> totals{};
        const auto work = [&](std::uint16_t index) {
            weft::Worker& worker = me.runtime.worker(index);
            int sum = 0;
            worker.on(number, [&](Peer /*source*/, int value) { sum += value; });
            for (int value = 0; value < 1000; ++value) {
                worker.send(Peer(Rank(value % 2), static_cast<std::uint16_t>(value / 2 % 2)), number, value);
            }
            worker.quiesce();
            totals[index] = worker.sum(sum);
        };
        std::thread second(work, 1);
        work(0);
        second.join();
        me.runtime.close();
        EXPECT(totals[0] == 4 * 499'500 && totals[1] == totals[0]);
    });
}

TEST_CASE("a handler on a progress thread cannot use another worker") {
    const auto adjust = [](std::uint32_t /*rank*/, weft::Options& options) { options.workers = 2; };
    run_job({.ranks = 1, .adjust = adjust, .mode = Mode::handlers}, [](Member& me) {
        weft::Worker& other = me.runtime.worker(1);
        bool tried = false;
        me.worker.on(number, [&](Peer source, int value) {
            EXPECT_ERROR(other.send(source, number, value), "may use only its own worker");
            EXPECT_ERROR(other.push(), "may use only its own worker");
            tried = true;
        });
        me.start();
        other.start({.run_handlers = true});
        me.worker.send(me.next, number, 0);
        me.runtime.close();
        EXPECT(tried);
    });
}

}  // namespace test::progress
