// Regions whose memory weft allocates, and which the ranks of a host map.

#include "support/steps.hpp"

#include <array>

namespace test::allocated {

using weft::Descriptor;
using weft::Rights;

namespace {

constexpr std::size_t size = 100'000;
constexpr weft::Atomic<std::uint64_t> increment{weft::AtomicOp::add, 1};

struct Allocated {
    explicit Allocated(Member& me, Rights rights = Rights::read_write)
        : region(me.worker.allocate_memory(size, {.rights = rights})),
          all(me.worker.allgather(region.descriptor())),
          next(all[me.next.value()]) {}

    weft::Region region;
    std::vector<Descriptor> all;
    Descriptor next;
};

bool is_zero(weft::Bytes bytes) {
    return std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{0}; });
}

void it_starts_as_zeros_and_takes_puts_and_gets(Member& me) {
    const Allocated window(me);
    const std::uint32_t previous = (me.rank + me.size - 1) % me.size;
    EXPECT(window.region.memory().size() == size && is_zero(window.region.memory()) &&
           is_aligned(window.region.memory().data(), 4096));
    me.worker.barrier();
    for (const std::size_t length : {size - 3, std::size_t{8}, std::size_t{5000}}) {
        me.worker.put(window.next, 3, pattern(length, me.rank));
        me.worker.flush();
        Memory back(length);
        me.worker.get(window.next, 3, back);
        EXPECT(matches(back, me.rank));
        me.worker.barrier();
        EXPECT(matches(window.region.memory().subspan(3, length), previous));
        me.worker.barrier();
    }
    EXPECT(me.worker.allocate_memory(0).memory().empty());
    EXPECT_ERROR(me.worker.allocate_memory(std::size_t{1} << 62U), "cannot allocate");
}

// The first round waits for the attachment, and the second finds it there.
void every_completion_is_told_and_atomics_keep_their_order(Member& me) {
    const Allocated window(me);
    std::uint32_t notified = 0;
    const Handling handling(me, weft::Message<void>{1}, [&](weft::Peer source) {
        EXPECT(matches(window.region.memory().subspan(8, 64), source.rank().value()));
        ++notified;
    });
    const Memory data = pattern(64, me.rank);
    for (std::uint32_t round = 0; round < 2; ++round) {
        weft::Counter ended;
        std::uint64_t previous = 0;
        Memory unwritten(16, std::byte{1});
        me.worker.atomic(window.next, 0, weft::Atomic<std::uint64_t>{weft::AtomicOp::swap, 40});
        me.worker.atomic(window.next, 0, increment);
        me.worker.atomic(window.next, 0, increment, {.previous = &previous, .completion = ended});
        me.worker.get(window.next, 1000, unwritten, {.completion = ended});
        me.worker.put(window.next, 8, data,
                      {.completion = ended, .remote_completion = ended, .notify = weft::Notification{{1}}});
        me.until([&] { return ended.successes() == 4 && notified == round + 1; });
        EXPECT(previous == 41 && is_zero(unwritten));
        EXPECT_EQ(me.worker.fetch_atomic(window.next, 0, increment), 42);
        me.worker.barrier();
    }
}

void atomics_of_all_ranks_add_up(Member& me) {
    const Allocated window(me);
    for (int count = 0; count < 1000; ++count) me.worker.atomic(window.all[0], 16, increment);
    me.worker.quiesce();
    EXPECT_EQ(me.worker.fetch_atomic(window.all[0], 16, weft::Atomic<std::uint64_t>{}), 1000 * me.size);
    me.worker.barrier();
}

void bounds_rights_and_closing_hold_for_a_mapping(Member& me) {
    Allocated window(me, Rights::read);
    Memory room(16);
    me.worker.get(window.next, 0, room);
    EXPECT_ERROR(me.worker.get(window.next, size - 8, room), "out of bounds");
    EXPECT_ERROR(me.worker.put(window.next, 0, room), "do not allow writing");
    EXPECT_ERROR(me.worker.atomic(window.next, 0, increment), "do not allow writing");
    me.worker.barrier();
    window.region.close();
    me.worker.barrier();
    EXPECT_ERROR(me.worker.get(window.next, 0, room), "bad_region: ");
    EXPECT_ERROR(me.worker.map(window.next), "bad_region: ");
}

void a_peer_on_the_same_host_gets_the_bytes(Member& me) {
    auto window = std::make_unique<Allocated>(me);
    fill(window->region.memory(), me.rank);
    me.worker.barrier();
    EXPECT(me.worker.map(window->all[me.rank]).get() == window->region.memory().data());
    const std::shared_ptr<std::byte> theirs = me.worker.map(window->next);
    EXPECT((theirs != nullptr) == (me.worker.provider_to(me.next) == "local"));
    EXPECT(!theirs || matches({theirs.get(), size}, me.next.value()));
    me.worker.barrier();

    // A pointer that is kept for too long reaches no later allocation.
    window.reset();
    window = std::make_unique<Allocated>(me);
    if (theirs) fill({theirs.get(), size}, 7);
    me.worker.barrier();
    EXPECT(is_zero(window->region.memory()));
    const Window registered(me, size);
    EXPECT(me.worker.map(registered.next) == nullptr);
    me.worker.barrier();
}

}  // namespace

TEST_CASE("allocated memory is a region like any other, on every path") {
    run_steps(3, some_variants(),
              {it_starts_as_zeros_and_takes_puts_and_gets, every_completion_is_told_and_atomics_keep_their_order,
               atomics_of_all_ranks_add_up, bounds_rights_and_closing_hold_for_a_mapping,
               a_peer_on_the_same_host_gets_the_bytes});
}

TEST_CASE("a rank that polls allocated memory runs its handlers, also those of a new group") {
    enum class Way : std::uint8_t { blocking, request, counter, flush, predicate };
    const Way way = GENERATE(Way::blocking, Way::request, Way::counter, Way::flush, Way::predicate);
    run_job({.mode = Mode::helper}, [&](Member& me) {
        constexpr weft::Call<int, int> ask{1};
        const Allocated window(me);
        const Descriptor flag = window.all[0];
        me.worker.get(flag, 0, {});
        const std::unique_ptr<weft::Group> group = me.worker.split(0);
        group->on(ask, [](weft::Peer /*source*/, int value) { return value; });
        me.meet();
        if (me.rank == 1) {
            EXPECT_EQ(group->call(weft::Rank(0), ask, 7), 7);
            me.worker.atomic(flag, 0, increment);
        }
        std::uint64_t seen = 0;
        weft::Request request;
        weft::Counter counter;
        const auto deadline = std::chrono::steady_clock::now() + patience;
        for (std::uint64_t count = 1; me.rank == 0 && seen == 0; ++count) {
            EXPECT(std::chrono::steady_clock::now() < deadline);
            weft::Completion completion;
            if (way != Way::blocking)
                completion = way == Way::counter ? weft::Completion(counter) : weft::Completion(request);
            me.worker.get(flag, 0, weft::memory_of(seen), {.completion = completion});
            if (way == Way::request) EXPECT(me.worker.wait(request).done());
            if (way == Way::counter) me.worker.wait(counter, count);
            if (way == Way::flush) me.worker.flush();
            if (way == Way::predicate) me.worker.wait_until([&] { return request.status().done(); });
        }
        me.runtime.close();
    });
}

TEST_CASE("a callback that posts the next notifying put goes no faster than the target's handler") {
    run_job({.settings = {.memory = 256 * 1024}, .mode = Mode::helper}, [](Member& me) {
        constexpr weft::Message<void> arrived{1};
        constexpr int count = 10'000;
        int handled = 0;
        int posted = 0;
        me.worker.on(arrived, [&](weft::Peer /*source*/) { ++handled; });
        const Allocated window(me);
        me.worker.get(window.next, 0, {});
        me.worker.quiesce();
        me.meet();
        const weft::Callback next = [&](const weft::Status& status) {
            EXPECT(status.done());
            if (posted == count) return;
            me.worker.put(window.next, 0, weft::bytes_of(++posted),
                          {.completion = next, .notify = weft::Notification{arrived}});
        };
        if (me.rank == 0) {
            next({});
            for (int turn = 0; turn < count; ++turn) me.worker.progress();
            EXPECT(posted < count / 2);
        }
        me.meet();
        me.worker.quiesce();
        EXPECT_EQ(handled, me.rank == 1 ? count : 0);
        me.runtime.close();
    });
}

TEST_CASE("within a host, operations on allocated memory need no frame, and no progress at their target") {
    if (target().has_ring()) SKIP_TEST("the ranks share no memory");
    run_job({.mode = Mode::manual}, [](Member& me) {
        const Allocated window(me);
        Memory data = pattern(size, 5);
        me.worker.get(window.next, 0, {});
        me.worker.flush();
        me.worker.quiesce();
        me.meet_while_progressing(true);
        if (me.rank == 0) {
            const std::uint64_t frames = me.worker.statistics().frames_sent;
            me.worker.put(window.next, 0, data);
            EXPECT(me.worker.flush(patience));
            EXPECT_EQ(me.worker.fetch_atomic(window.next, 0, increment), pattern_word(5, 0));
            me.worker.atomic(window.next, 0, weft::Atomic<std::int64_t>{weft::AtomicOp::add, -1});
            std::ranges::fill(data, std::byte{});
            me.worker.get(window.next, 0, data);
            EXPECT(matches(data, 5) && me.worker.statistics().frames_sent == frames);
        }
        me.meet();
        EXPECT(me.rank == 0 || matches(window.region.memory(), 5));
        me.runtime.close();
    });
}

}  // namespace test::allocated
