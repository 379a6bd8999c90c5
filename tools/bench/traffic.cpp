#include "bench/traffic.hpp"

#include "bench/operation.hpp"

#include <algorithm>
#include <thread>

namespace tool::bench {
namespace {

constexpr weft::Message<void> reply{2};

void take_time(std::chrono::nanoseconds delay) {
    constexpr std::chrono::milliseconds worth_sleeping{1};
    if (delay >= worth_sleeping) {
        std::this_thread::sleep_for(delay);
        return;
    }
    for (const Clock::time_point end = Clock::now() + delay; Clock::now() < end;) {
    }
}

}  // namespace

PingPong::PingPong(Bench& bench, std::size_t size, bool verify) : bench_(bench), channel_(bench, size, verify) {
    channel_.listen([this](weft::Peer /*source*/) { ++received_; });
}

void PingPong::run(std::uint64_t round_trips, Histogram* histogram) {
    const std::uint32_t rank = bench_.rank();
    if (rank > 1) return;
    const weft::Peer other = bench_.peer(1 - rank);
    repeat(round_trips, histogram, [&] {
        if (rank == 0) channel_.send(other, 1);
        ++expected_;
        bench_.wait_until([this] { return received_ >= expected_; });
        if (rank == 1) channel_.send(other, 1);
    });
    channel_.finish();
}

Stream::Stream(Bench& bench, std::size_t size, bool verify, const Shape& shape)
    : bench_(bench), shape_(shape), channel_(bench, size, verify), senders_(bench.ranks()) {
    channel_.listen([this](weft::Peer source) {
        if (shape_.delay.count() != 0) take_time(shape_.delay);
        if (--senders_[bench_.rank_of(source)].until_reply == 0) reply_to(source);
    });
    bench_.worker().on(reply, [this](weft::Peer /*source*/) { ++replies_; });
}

Stream::~Stream() {
    bench_.worker().off(reply);
}

void Stream::next_window(Sender& sender) const noexcept {
    sender.until_reply = shape_.window != 0 ? std::min(shape_.window, sender.after_reply) : sender.after_reply;
    sender.after_reply -= sender.until_reply;
}

void Stream::reply_to(weft::Peer source) {
    Sender& sender = senders_[bench_.rank_of(source)];
    if (sender.after_reply == 0) ++streams_ended_;
    next_window(sender);
    bench_.worker().send(source, reply);
}

void Stream::run(std::uint64_t messages) {
    const std::uint32_t rank = bench_.rank();
    if (messages == 0) return;
    if (rank == (shape_.incast ? 0U : 1U)) {
        receive(messages);
    } else if (shape_.incast || rank == 0) {
        send(messages);
    }
}

// The first reply is the signal to start, so that no message is handled before it is expected, or before rank 0 has
// started its clock.
void Stream::receive(std::uint64_t messages) {
    streams_ended_ = 0;
    const std::uint32_t first = shape_.incast ? 1 : 0;
    for (std::uint32_t rank = first; rank < first + senders(); ++rank) {
        senders_[rank].after_reply = messages;
        reply_to(bench_.peer(rank));
    }
    bench_.wait_until([this] { return streams_ended_ == senders(); });
}

void Stream::send(std::uint64_t messages) {
    const weft::Peer receiver = bench_.peer(shape_.incast ? 0 : 1);
    for (Sender own{.after_reply = messages};;) {
        ++replies_awaited_;
        bench_.wait_until([this] { return replies_ >= replies_awaited_; });
        if (own.after_reply == 0) break;
        next_window(own);
        channel_.send(receiver, own.until_reply);
    }
    channel_.finish();
}

}  // namespace tool::bench
