#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

// weft-bench's patterns of traffic, over another library. A wire joins two ranks with messages of one size:
//
//     bool leads();                    // rank 0
//     void send(count), receive(count);
//     void reply(), await_reply();     // a few bytes, from rank 1
//     double leaders(double value);    // collective
namespace tool::rivals {

struct Request {
    /// `latency|stream SIZE WINDOW SECONDS`. A window of 0 has no replies but the last.
    explicit Request(std::span<char* const> words) {
        if (words.size() != 5 || (std::string_view(words[1]) != "latency" && std::string_view(words[1]) != "stream")) {
            throw std::invalid_argument("the arguments are: latency|stream SIZE WINDOW SECONDS");
        }
        latency = std::string_view(words[1]) == "latency";
        size = std::stoull(words[2]);
        window = std::stoull(words[3]);
        seconds = std::stod(words[4]);
    }

    bool latency = false;
    std::size_t size = 0;
    std::uint64_t window = 0;
    double seconds = 0;
};

template <class Wire>
void ping_pong(Wire& wire, std::uint64_t round_trips) {
    for (; round_trips != 0; --round_trips) {
        if (wire.leads()) wire.send(1);
        wire.receive(1);
        if (!wire.leads()) wire.send(1);
    }
}

template <class Wire>
void stream(Wire& wire, std::uint64_t messages, std::uint64_t window) {
    while (messages != 0) {
        const std::uint64_t count = window == 0 ? messages : std::min(window, messages);
        if (wire.leads()) {
            wire.send(count);
            wire.await_reply();
        } else {
            wire.receive(count);
            wire.reply();
        }
        messages -= count;
    }
}

/// Prints a line of JSON, as weft-bench does. Finding the number of iterations is the warm-up.
template <class Wire>
void measure(Wire& wire, const Request& request) {
    const auto time = [&](std::uint64_t count) {
        wire.leaders(0);
        const auto start = std::chrono::steady_clock::now();
        request.latency ? ping_pong(wire, count) : stream(wire, count, request.window);
        return wire.leaders(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    };
    std::uint64_t count = std::max<std::uint64_t>(request.window, 1);
    time(count);  // makes the connections
    double elapsed = time(count);
    while (elapsed < request.seconds / 5) elapsed = time(count *= 2);
    count *= std::max<std::uint64_t>(1, static_cast<std::uint64_t>(request.seconds / elapsed));
    const double rate = static_cast<double>(count) * (request.latency ? 2 : 1) / time(count);
    if (wire.leads()) std::printf("{\"size\":%zu,\"messages_per_s\":%.1f}\n", request.size, rate);
}

}  // namespace tool::rivals
