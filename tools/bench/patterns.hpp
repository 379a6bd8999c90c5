#pragma once

#include "bench/timing.hpp"

#include <cstdint>
#include <vector>

// The microbenchmarks that are written once and run on several libraries. To add one, write its class here and give it
// a row in `portable_tests`. weft-bench and weft-bench-mpi then have the test, and `tools/dev race NAME:SIZE` races
// them.
namespace tool::bench {

/// Messages of one size between ranks 0 and 1. Each back end specialises it with:
///
///     Channel(Library&, const Shape&)
///     send(count), receive(count)    `receive` returns once that many more messages have arrived
///     reply(), await_reply()         a short acknowledgement from rank 1 to rank 0, for `Stream`
///     finish()                       waits until the sends have completed
template <class Library>
class Channel;

/// Round trips between ranks 0 and 1.
template <class Library>
class PingPong {
public:
    static constexpr int legs = 2;

    PingPong(Library& backend, const Shape& shape) : rank_(backend.rank()), channel_(backend, shape) {}

    void one_by_one(std::uint64_t round_trips, Histogram* histogram) {
        const std::uint32_t rank = rank_;
        if (rank > 1) return;
        repeat(round_trips, histogram, [&] {
            if (rank == 0) channel_.send(1);
            channel_.receive(1);
            if (rank == 1) channel_.send(1);
        });
        channel_.finish();
    }

private:
    std::uint32_t rank_;
    Channel<Library> channel_;
};

/// A stream from rank 0 to rank 1, which acknowledges each window. weft specialises it, to reply from a handler.
template <class Library>
class Stream {
public:
    Stream(Library& backend, const Shape& shape)
        : rank_(backend.rank()), window_(shape.window), channel_(backend, shape) {}

    void stream(std::uint64_t messages) {
        in_windows(messages, window_, [&](std::uint64_t length) {
            if (rank_ == 0) {
                channel_.send(length);
                channel_.await_reply();
            } else if (rank_ == 1) {
                channel_.receive(length);
                channel_.reply();
            }
        });
    }

private:
    std::uint32_t rank_;
    std::uint64_t window_;
    Channel<Library> channel_;
};

template <class Library>
std::vector<Test> portable_tests() {
    return {
        {"latency", "ping-pong of messages: half the round trip", workload_of<Library, PingPong<Library>>},
        {"rate", "a one-way stream, with a send call for each message", workload_of<Library, Stream<Library>>},
        {"bandwidth",
         "windows of large messages into the receiver's own buffer",
         workload_of<Library, Stream<Library>>,
         64,
         {1U << 20}},
    };
}

}  // namespace tool::bench
