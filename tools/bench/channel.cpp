#include "bench/channel.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace tool::bench {
namespace {

// A verified payload is a window into one pattern, so the sender needs one buffer however many are on their way.
constexpr std::size_t windows = 251;
constexpr std::size_t verified_bytes_in_flight = std::size_t{64} << 20;

std::vector<std::byte> make_pattern(std::size_t size) {
    std::vector<std::byte> pattern(size / 8 * 8 + 8);
    std::uint64_t state = 1;
    for (std::size_t at = 0; at < pattern.size(); at += sizeof(state)) {
        state = (state ^ state >> 29U) * 0x9e3779b97f4a7c15U + 1;
        std::memcpy(&pattern[at], &state, sizeof(state));
    }
    return pattern;
}

}  // namespace

Channel::Channel(Bench& bench, std::size_t size, bool verify)
    : bench_(bench),
      size_(size),
      verify_(verify),
      pattern_(make_pattern(size + windows)),
      received_(bench.runtime().size()) {}

Channel::~Channel() {
    bench_.worker().off(message);
}

weft::Bytes Channel::payload(weft::Peer source, std::uint64_t number) const noexcept {
    return weft::Bytes(pattern_).subspan(verify_ ? (number + std::uint64_t{97} * source.rank().value()) % windows : 0,
                                         size_);
}

void Channel::send(weft::Peer peer, std::uint64_t count) {
    weft::Worker& worker = bench_.worker();
    if (!large_) large_ = size_ > worker.eager_limit(peer);
    if (*large_) {
        for (; count != 0; --count) send_large(peer);
    } else if (verify_) {
        for (; count != 0; --count) worker.send(peer, message, payload(worker.self(), sent_++));
    } else {
        for (const weft::Bytes bytes = payload(peer, 0); count != 0; --count) worker.send(peer, message, bytes);
    }
}

void Channel::send_large(weft::Peer peer) {
    const std::uint64_t in_flight = std::max<std::size_t>(1, verified_bytes_in_flight / size_);
    if (verify_) bench_.wait_until([&] { return posted_ - ended_.successes() - ended_.errors() < in_flight; });
    bench_.worker().send(peer, message, payload(bench_.worker().self(), sent_++), {.completion = ended_});
    ++posted_;
    if (ended_.errors() != 0) finish();
}

void Channel::finish() {
    bench_.wait_until([&] { return ended_.successes() == posted_ || ended_.errors() != 0; });
    if (ended_.errors() != 0) throw std::runtime_error(fmt::format("a send of {} bytes failed", size_));
}

weft::Placement Channel::place(const weft::Offer& /*offer*/) {
    if (free_buffers_.empty()) free_buffers_.push_back(buffers_.emplace_back(size_).data());
    std::byte* const buffer = free_buffers_.back();
    if (verify_) free_buffers_.pop_back();
    return {{buffer, size_}};
}

void Channel::check(const weft::Delivery& delivery, weft::Bytes payload) {
    const std::uint32_t source = delivery.source().rank().value();
    const std::uint64_t number = received_[source]++;
    const weft::Bytes expected = this->payload(delivery.source(), number);
    if (payload.size() != size_ || (size_ != 0 && std::memcmp(payload.data(), expected.data(), size_) != 0)) {
        const auto wrong = std::mismatch(payload.begin(), payload.end(), expected.begin(), expected.end()).first;
        throw std::runtime_error(fmt::format("message {} from rank {} has {} bytes of {}, and is wrong from byte {}",
                                             number, source, payload.size(), size_, wrong - payload.begin()));
    }
    for (std::vector<std::byte>& buffer : buffers_) {
        if (buffer.data() == payload.data()) free_buffers_.push_back(buffer.data());
    }
}

}  // namespace tool::bench
