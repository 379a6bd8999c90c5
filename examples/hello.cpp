// Each rank greets the next one.  weft-run -n 4 hello

#include <weft/runtime.hpp>

#include <cstdio>

constexpr weft::Message<unsigned> greeting{1};  // an id and a payload type, the same in every process

int main() try {
    weft::Runtime runtime;  // finds its launcher, and picks a provider
    weft::Worker& worker = runtime.worker();
    const unsigned rank = runtime.rank().value();

    worker.on(greeting, [&](weft::Peer source, unsigned number) {
        std::printf("hello: rank %u got %u from rank %u\n", rank, number, source.rank().value());
    });
    worker.send(weft::Rank((rank + 1) % runtime.size()), greeting, 100 + rank);

    runtime.close();  // returns once every message has been handled
} catch (const std::exception& error) {
    std::fprintf(stderr, "hello: %s\n", error.what());
    return 1;
}
