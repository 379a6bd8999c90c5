#include "support/steps.hpp"

namespace test::deadlines {

using weft::Bytes;
using weft::Code;
using weft::Rank;
using weft::Request;

namespace {

constexpr weft::Message<Bytes> payload{1};
constexpr weft::Call<Bytes, std::uint64_t> measure{2};
constexpr std::size_t large = 300 * kibibyte;
constexpr std::byte mark{0x5a};

bool is_marked(Bytes bytes) {
    return std::ranges::all_of(bytes, [](std::byte each) { return each == mark; });
}

/// Rank 1's region, once rank 0 has used it.
weft::Descriptor share(Member& me, const weft::Region& region) {
    weft::Descriptor descriptor = region.descriptor();
    me.worker.broadcast(Rank(1), std::as_writable_bytes(std::span(&descriptor, 1)));
    if (me.rank == 0) static_cast<void>(me.worker.fetch_atomic(descriptor, 0, weft::Atomic<std::uint64_t>{}));
    me.worker.quiesce();
    return descriptor;
}

}  // namespace

TEST_CASE("every operation ends at its deadline while its peer sleeps, and the peer cannot touch its buffer later") {
    run_job({.mode = Mode::manual}, [](Member& me) {
        Memory exposed = pattern(2 * large, 1);
        std::size_t handled = 0;
        me.worker.on(payload, [&](weft::Peer /*source*/, Bytes /*bytes*/) { ++handled; });
        me.worker.on(measure, [](weft::Peer /*source*/, Bytes bytes) { return std::uint64_t{bytes.size()}; });
        const weft::Region region = me.worker.register_memory(exposed);
        const weft::Descriptor theirs = share(me, region);
        const std::unique_ptr<weft::Group> team = me.worker.split(0);
        me.worker.quiesce();
        me.meet();

        Memory memory(large);
        std::uint64_t word = 0;
        if (me.rank == 0) {
            const weft::Timeout timeout = 20ms;
            const Rank peer(1);
            EXPECT_ERROR(me.worker.send(peer, payload, memory, {.timeout = timeout}),
                         "a send of 307200 bytes to rank 1 timed out");
            EXPECT_ERROR(me.worker.send(peer, weft::Tag{1}, memory, {.timeout = timeout}),
                         "a tagged send to rank 1 timed out");
            EXPECT_ERROR(me.worker.call(peer, measure, {}, {.result = &word, .timeout = timeout}),
                         "handler 2 of rank 1 timed out");
            EXPECT_ERROR(me.worker.call(peer, measure, memory, {.result = &word, .timeout = timeout}), "timed out");
            EXPECT_ERROR(me.worker.receive({peer, weft::Tag{2}}, memory, {.timeout = timeout}),
                         "a receive for tag 2 from rank 1 timed out");
            // Within a host a get needs nothing from its target.
            if (test::target().has_ring()) {
                EXPECT_ERROR(me.worker.get(theirs, 0, memory, {.timeout = timeout}),
                             "a get from a region of rank 1 timed out");
            }
            EXPECT_ERROR(
                me.worker.atomic(theirs, 0, weft::Atomic<std::uint64_t>{}, {.previous = &word, .timeout = timeout}),
                "timed out");
            Request put;
            me.worker.put(theirs, large, memory, {.remote_completion = put, .timeout = timeout});
            EXPECT(me.worker.wait(put, patience).code() == Code::timed_out);
            EXPECT_ERROR(team->broadcast(peer, memory, {.timeout = timeout}), "(collective 1) at rank 0 timed out");
            EXPECT(!me.worker.quiesce(timeout));
            std::ranges::fill(memory, mark);
            word = 7;
        }
        me.meet();
        me.worker.quiesce();

        if (me.rank == 0) {
            EXPECT(is_marked(memory) && word == 7);
        } else {
            EXPECT_EQ(handled, 0);
            EXPECT(!me.worker.peek({Rank(0), weft::Tag{1}}));
            EXPECT(std::search_n(exposed.begin(), exposed.end(), 8, mark) == exposed.end());
            EXPECT_ERROR(team->barrier(), "at rank 0 timed out");
        }
        // The two go on as before.
        EXPECT_EQ(me.worker.call(me.next, measure, memory), large);
        me.runtime.close();
    });
}

TEST_CASE("operations with a deadline that is not reached move their data whole") {
    run_steps(2, some_variants(), {[](Member& me) {
                  const weft::Timeout timeout = patience;
                  Memory exposed(large);
                  weft::Region region = me.worker.register_memory(exposed);
                  const weft::Descriptor theirs = share(me, region);
                  const weft::Statistics before = me.worker.statistics();
                  const Memory sent = pattern(large, 3);
                  Memory got(large);
                  if (me.rank == 0) {
                      Request put;
                      me.worker.put(theirs, 0, sent, {.remote_completion = put, .timeout = timeout});
                      me.worker.wait(put).throw_if_failed();
                      me.worker.get(theirs, 0, got, {.timeout = timeout});
                      me.worker.send(Rank(1), weft::Tag{1}, sent, {.timeout = timeout});
                  } else {
                      me.worker.receive({Rank(0), weft::Tag{1}}, got, {.timeout = timeout});
                  }
                  EXPECT(got == sent);
                  if (me.rank == 1) got.assign(large, {});
                  me.worker.broadcast(Rank(0), got, {.timeout = timeout});
                  EXPECT(got == sent);
                  // Only within a host can an RMA be taken back at its deadline.
                  const weft::Statistics after = me.worker.statistics();
                  const bool used_rma = after.reads + after.writes != before.reads + before.writes;
                  EXPECT(used_rma == (!test::target().has_ring() && me.runtime.provider().rma));
                  me.worker.barrier();
                  region.close();
              }});
}

TEST_CASE("a deadline wakes a wait, in every way of making progress") {
    run_job({}, [](Member& me) {
        me.start();
        Request receive;
        me.worker.post_receive({me.next, weft::Tag{1}}, {}, {.completion = receive, .timeout = 10ms});
        me.until([&] { return !receive.status().pending(); });
        EXPECT(receive.status().code() == Code::timed_out);
        me.runtime.close();
    });
}

TEST_CASE("a cancelled tagged send is taken back from a receiver that has not matched it") {
    run_steps(2, some_variants(), {[](Member& me) {
                  const Memory sent = pattern(large, 1);
                  Request send;
                  if (me.rank == 0) me.worker.send(Rank(1), weft::Tag{1}, sent, {.completion = send});
                  me.worker.quiesce();
                  EXPECT(me.worker.peek({{}, weft::Tag{1}}).has_value() == (me.rank == 1));
                  me.worker.barrier();
                  if (me.rank == 0) {
                      me.worker.cancel(send);
                      EXPECT(me.worker.wait(send, patience).code() == Code::cancelled);
                      EXPECT(!me.worker.cancel(send));
                  }
                  me.worker.quiesce();
                  EXPECT(!me.worker.peek({{}, weft::Tag{1}}));
              }});
}

TEST_CASE("the sender of a large tagged message hears why it was not received") {
    run_job({}, [](Member& me) {
        me.start();
        std::unique_ptr<weft::Group> group = me.worker.split(0, 0);
        if (me.rank == 0) {
            EXPECT_ERROR(group->send(me.next, weft::Tag{}, pattern(100'000, 0)),
                         "rejected: rank 1 did not receive a tagged message: its group has been destroyed");
        } else {
            me.worker.on_error([](const std::exception_ptr& /*error*/) {});
            me.until([&] { return group->peek({}).has_value(); });
        }
        group.reset();
        me.runtime.close();
    });
}

TEST_CASE("a receive from a rank that ends without a word fails, and the others carry on") {
    if (target().provider == "shm") SKIP_TEST("shm crashes on a frame for a closed endpoint of its own process");
    std::atomic<int> finished = 0;
    run_job({.ranks = 3}, [&](Member& me) {
        if (me.rank == 2) return;
        std::vector<std::string> errors;
        me.worker.on_error([&](const std::exception_ptr& error) {
            errors.push_back(error_of([&] { std::rethrow_exception(error); }));
        });
        me.start();
        EXPECT_ERROR(me.worker.receive({Rank(2), weft::Tag{1}}, {}, {.timeout = patience}), "rank 2 has failed");
        EXPECT_CONTAINS(std::string(me.worker.status(Rank(2)).message()), "rank 2 has failed");
        EXPECT(me.worker.status(Rank(1 - me.rank)).done());
        EXPECT(me.worker.status(Rank(3)).code() == Code::invalid_argument);
        EXPECT_ERROR(me.worker.barrier(), "rank 2 has failed");
        EXPECT_ERROR(me.worker.quiesce(), "rank 2 has failed");
        const Rank other(1 - me.rank);
        me.worker.send(other, weft::Tag{2}, pattern(100, me.rank));
        Memory got(100);
        me.worker.receive({other, weft::Tag{2}}, got);
        EXPECT(matches(got, other.value()));
        me.until([&] { return !errors.empty(); });
        // A survivor that closed would be a second failure to the other.
        ++finished;
        while (!me.worker.wait_until([&] { return finished == 2; }, 1ms)) {
        }
        EXPECT_ERROR(me.runtime.close(), "rank 2 has failed");
        EXPECT_CONTAINS(errors[0], "rank 2 has failed");
    });
}

}  // namespace test::deadlines
