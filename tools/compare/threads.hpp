#pragma once

#include "bench/bench.hpp"
#include "bench/traffic.hpp"

#include <sched.h>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tool::compare {

/// A stream between two threads of rank 0, each with a worker of one runtime. The sender runs where rank 0 is bound and
/// the receiver where rank 1 is, while rank 1 sleeps. Both ranks make the same calls.
class Threads {
public:
    Threads(bench::Bench& ranks, std::size_t size);

    Seconds time(std::uint64_t messages);
    void close();

private:
    struct End {
        End(weft::Runtime& runtime, std::uint16_t worker, std::size_t size);

        Seconds time(std::uint64_t messages);

        Waiter waiter;
        JobTeam team;
        bench::Bench bench;
        bench::Stream stream;
    };

    struct Pair {
        Pair(const weft::Fabric& fabric, std::size_t size);

        weft::Runtime runtime;
        End sender;
        End receiver;
    };

    bench::Bench& ranks_;
    cpu_set_t receiver_cpus_;
    weft::Runtime sleepy_;        // of both ranks; its waits never spin
    std::unique_ptr<Pair> pair_;  // on rank 0
};

}  // namespace tool::compare
