// Each rank sends a number to the next, after catching an error that the library threw.

#include <weft/runtime.hpp>

#include <cstdio>

namespace {

constexpr weft::Message<unsigned> number{1};

bool refuses_a_missing_worker(weft::Runtime& runtime) {
    try {
        static_cast<void>(runtime.worker(1));
    } catch (const weft::Error& error) {
        return error.code() == weft::Code::invalid_argument;
    }
    return false;
}

}  // namespace

int main() try {
    weft::Runtime runtime;
    if (!refuses_a_missing_worker(runtime)) return 1;

    const unsigned rank = runtime.rank().value();
    runtime.worker().on(number, [&](weft::Peer, unsigned value) { std::printf("%u got %u\n", rank, value); });
    runtime.worker().send(weft::Rank((rank + 1) % runtime.size()), number, 100 + rank);
    runtime.close();
} catch (const std::exception& error) {
    std::fprintf(stderr, "consumer: %s\n", error.what());
    return 1;
}
