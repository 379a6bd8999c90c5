#include "support/streams.hpp"

#include <stdexcept>

namespace test::errors {

using weft::Bytes;
using weft::Peer;
using weft::Rank;

namespace {

constexpr weft::Message<std::uint32_t> number{1};

void collect_errors(Member& me, std::vector<std::string>& errors) {
    me.worker.on_error(
        [&](const std::exception_ptr& error) { errors.push_back(error_of([&] { std::rethrow_exception(error); })); });
}

}  // namespace

TEST_CASE("a rank or worker out of range is an error that names it") {
    run_job({}, [](Member& me) {
        Streams streams(me, cycle({8}));
        me.start();
        streams.send(me.next, 3);
        const auto payload = pattern(8, 0);
        EXPECT_ERROR(me.worker.send(Rank(2), Streams::message, payload),
                     "rank 2 is out of range: the job has ranks 0 to 1");
        EXPECT_ERROR(me.worker.send(Rank(-1), Streams::message, payload), "invalid_argument: rank");
        EXPECT_ERROR(me.worker.send(Rank(me.next.value() + 128), Streams::message, payload), "out of range");
        EXPECT_ERROR(me.worker.send(Rank(std::uint64_t{1} << 32U), Streams::message, pattern(99'999, 0)),
                     "out of range");
        EXPECT_CONTAINS(me.worker.try_send(Peer(Rank(0), 1), number, 0).message(), "worker 1 is out of range");
        EXPECT_ERROR(me.runtime.worker(1), "worker 1 is out of range");
        streams.send(me.next, 3);
        me.runtime.close();
        EXPECT_EQ(streams.total(), 6);
    });
}

TEST_CASE("an unknown handler or a payload of the wrong size is an error at the receiver, and costs no other message") {
    run_job({}, [](Member& me) {
        constexpr weft::Message<std::span<const std::uint32_t>> numbers{2};
        Streams streams(me, cycle({8}));
        std::vector<std::string> errors;
        collect_errors(me, errors);
        me.worker.on(number, [](Peer /*source*/, std::uint32_t /*value*/) { EXPECT(false); });
        me.worker.on(numbers, [](Peer /*source*/, std::span<const std::uint32_t> /*values*/) { EXPECT(false); });
        me.start();
        if (me.rank == 0) {
            const auto send = [&](weft::HandlerId id, std::size_t size) {
                streams.send(me.next);
                me.worker.send(me.next, weft::Message<Bytes>{id}, pattern(size, 0));
            };
            send(77, 8);
            send(number.id, 3);
            send(numbers.id, 6);
            EXPECT_ERROR(send(77, 50'000),
                         "rejected: rank 1 rejected a message of 50000 bytes for handler 77: no handler");
            EXPECT_ERROR(send(number.id, 50'000), "handler 1 takes 4 bytes");
            streams.send(me.next);
        }
        me.runtime.close();
        if (me.rank == 0) return;
        EXPECT_EQ(streams.total(), 6);
        EXPECT_EQ(errors.size(), 5);
        EXPECT_EQ(errors[0],
                  "unknown_handler: dropped a message of 8 bytes from rank 0: no handler is registered for id 77");
        EXPECT_EQ(errors[1], "wrong_size: dropped a message of 3 bytes from rank 0: handler 1 takes 4 bytes");
        EXPECT_CONTAINS(errors[2], "handler 2 takes multiples of 4 bytes");
        EXPECT_CONTAINS(errors[3], "unknown_handler: ");
        EXPECT_CONTAINS(errors[4], "wrong_size: ");
    });
}

TEST_CASE("a handler's exception reaches the caller, who can resume, and costs no other message") {
    run_job({}, [](Member& me) {
        std::uint32_t next = 0;
        me.worker.on(number, [&](Peer /*source*/, std::uint32_t value) {
            EXPECT_EQ(value, next++);
            if (value % 250 == 100) throw std::domain_error(std::to_string(value));
        });
        me.start();
        for (std::uint32_t value = 0; value < 1000; ++value) me.worker.send(me.next, number, value);
        std::string caught;
        for (bool quiet = false; !quiet;) {
            try {
                me.worker.quiesce();
                quiet = true;
            } catch (const std::domain_error& error) {
                caught += std::string(error.what()) + ' ';
            }
        }
        me.runtime.close();
        EXPECT_EQ(caught, "100 350 600 850 ");
        EXPECT_EQ(next, 1000);
    });
}

TEST_CASE("an exception from the error callback reaches the caller") {
    run_job({.ranks = 1}, [](Member& me) {
        me.worker.on_error([](const std::exception_ptr& error) { std::rethrow_exception(error); });
        me.start();
        me.worker.send(me.next, number, 0);
        EXPECT_ERROR(me.worker.wait_until([] { return false; }, patience), "unknown_handler: ");
        me.runtime.close();
    });
}

TEST_CASE("a placement that is too small or misaligned is an error, and rejects the message") {
    run_job({}, [](Member& me) {
        constexpr weft::Message<std::span<const double>> reals{2};
        std::vector<std::string> errors;
        collect_errors(me, errors);
        std::vector<std::byte> room(80'008);
        const auto place = [&](const weft::Offer& offer) {
            return weft::Placement{std::span(room).subspan(offer.immediate.value())};
        };
        me.worker.on(reals, [](Peer /*source*/, std::span<const double> /*values*/) { EXPECT(false); },
                     {.place = place});
        me.start();
        const std::vector<double> values(10'000);
        EXPECT_ERROR(me.worker.send(me.next, reals, values, {16U}), "rejected: ");
        EXPECT_ERROR(me.worker.send(me.next, reals, values, {4U}), "rejected: ");
        me.runtime.close();
        EXPECT_EQ(errors.size(), 2);
        EXPECT_CONTAINS(errors[0], "gave 79992 bytes for a message of 80000");
        EXPECT_CONTAINS(errors[1], "not aligned to 8 bytes");
    });
}

TEST_CASE("a wait inside a handler fails at once") {
    run_job({.ranks = 1}, [](Member& me) {
        bool tried = false;
        me.worker.on(number, [&](Peer /*source*/, std::uint32_t /*value*/) {
            EXPECT_ERROR(me.worker.progress(), "wait_in_handler: ");
            EXPECT_ERROR(me.worker.wait_until([] { return true; }), "wait_in_handler: ");
            EXPECT_ERROR(me.worker.wait(weft::Request()), "wait_in_handler: ");
            EXPECT_ERROR(me.worker.flush(), "wait_in_handler: ");
            EXPECT_ERROR(me.worker.barrier(), "wait_in_handler: ");
            EXPECT_ERROR(me.worker.quiesce(), "wait_in_handler: ");
            EXPECT_ERROR(me.worker.stop(), "wait_in_handler: ");
            EXPECT_ERROR(me.worker.off(number), "wait_in_handler: ");
            EXPECT_ERROR(me.runtime.close(), "wait_in_handler: ");
            tried = true;
        });
        me.start();
        me.worker.send(me.next, number, 0);
        me.runtime.close();
        EXPECT(tried);
    });
}

TEST_CASE("a handler id is taken until it is removed") {
    run_job({.ranks = 1}, [](Member& me) {
        std::uint32_t seen = 0;
        me.worker.on(number, [](Peer /*source*/, std::uint32_t /*value*/) { EXPECT(false); });
        EXPECT_ERROR(me.worker.on(weft::Message<void>{1}, [](Peer /*source*/) {}), "handler id 1 is already taken");
        me.worker.off(number);
        EXPECT_ERROR(me.worker.off(number), "handler id 1 is not registered");
        me.worker.on(number, [&](Peer /*source*/, std::uint32_t value) { seen = value; });
        me.start();
        me.worker.send(me.next, number, 9);
        me.runtime.close();
        EXPECT_EQ(seen, 9);
    });
}

}  // namespace test::errors
