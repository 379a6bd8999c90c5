#pragma once

#include "bench/bench.hpp"
#include "bench/channel.hpp"
#include "bench/histogram.hpp"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

// The patterns of traffic. Every rank of the job makes the same calls, and those with no part return at once.
namespace tool::bench {

/// Round trips between ranks 0 and 1.
class PingPong {
public:
    PingPong(Bench& bench, std::size_t size, bool verify);

    /// Without a histogram it reads no clock.
    void run(std::uint64_t round_trips, Histogram* histogram = nullptr);

private:
    Bench& bench_;
    Channel channel_;
    std::uint64_t received_ = 0;
    std::uint64_t expected_ = 0;
};

/// One-way streams. Each sender waits for a reply after every window, and after its last message.
class Stream {
public:
    struct Shape {
        bool incast = false;       // every other rank to rank 0, instead of rank 0 to rank 1
        std::uint64_t window = 0;  // none
        std::chrono::nanoseconds delay{};
    };

    Stream(Bench& bench, std::size_t size, bool verify, const Shape& shape);
    ~Stream();
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;

    void run(std::uint64_t messages);

    [[nodiscard]] std::uint32_t senders() const noexcept { return shape_.incast ? bench_.ranks() - 1 : 1; }

private:
    struct Sender {
        std::uint64_t until_reply = 0;
        std::uint64_t after_reply = 0;
    };

    void next_window(Sender& sender) const noexcept;
    void reply_to(weft::Peer source);
    void send(std::uint64_t messages);
    void receive(std::uint64_t messages);

    Bench& bench_;
    Shape shape_;
    Channel channel_;
    std::vector<Sender> senders_;
    std::uint32_t streams_ended_ = 0;
    std::uint64_t replies_ = 0;
    std::uint64_t replies_awaited_ = 0;
};

}  // namespace tool::bench
