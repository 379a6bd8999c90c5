#include "bench/active_messages.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

namespace tool::bench {

ActiveMessages::ActiveMessages(WeftBackend& backend, std::size_t size, bool verify)
    : backend_(backend),
      size_(size),
      verify_(verify),
      data_(size, verify),
      received_data_(verify ? 0 : size),
      double_buffers_(backend.ranks()),
      received_(backend.ranks()) {}

ActiveMessages::~ActiveMessages() {
    backend_.worker().off(message);
}

void ActiveMessages::send(weft::Peer peer, std::uint64_t count) {
    weft::Worker& worker = backend_.worker();
    if (!large_) large_ = size_ > worker.eager_limit(peer);
    if (*large_) {
        for (; count != 0; --count) send_large(peer);
    } else if (verify_) {
        for (; count != 0; --count) worker.send(peer, message, data_.payload(backend_.rank(), sent_++));
    } else if (size_ == sizeof(std::uint64_t)) {
        // Send a number as a program would, with its size known at compile time.
        for (; count != 0; --count) worker.send(peer, weft::Message<std::uint64_t>{message.id}, count);
    } else {
        for (const weft::Bytes bytes = data_.payload(0, 0); count != 0; --count) worker.send(peer, message, bytes);
    }
}

void ActiveMessages::send_large(weft::Peer peer) {
    const std::uint64_t in_flight = std::max<std::size_t>(1, verified_bytes_in_flight / size_);
    if (verify_) backend_.wait_until([&] { return posted_ - ended_.successes() - ended_.errors() < in_flight; });
    backend_.worker().send(peer, message, data_.payload(backend_.rank(), sent_++), {.completion = ended_});
    ++posted_;
    if (ended_.errors() != 0) finish();
}

void ActiveMessages::finish() {
    backend_.wait_until([&] { return ended_.successes() == posted_ || ended_.errors() != 0; });
    if (ended_.errors() != 0) throw std::runtime_error(fmt::format("a send of {} bytes failed", size_));
}

weft::Placement ActiveMessages::place(const weft::Offer& offer) {
    if (!verify_) {
        if (backend_.worker().provider_to(offer.source) == "local") return {received_data_};
        auto& [next, other] = double_buffers_[backend_.rank_of(offer.source)];
        next.swap(other);
        next.resize(size_);
        return {next};
    }
    if (free_buffers_.empty()) free_buffers_.push_back(buffers_.emplace_back(size_).data());
    std::byte* const buffer = free_buffers_.back();
    free_buffers_.pop_back();
    return {{buffer, size_}};
}

void ActiveMessages::check(const weft::Delivery& delivery, weft::Bytes payload) {
    const std::uint32_t source = backend_.rank_of(delivery.source());
    data_.check("message", source, received_[source]++, payload);
}

void ActiveMessages::recycle(weft::Bytes payload) {
    for (std::vector<std::byte>& buffer : buffers_) {
        if (buffer.data() == payload.data()) free_buffers_.push_back(buffer.data());
    }
}

}  // namespace tool::bench
