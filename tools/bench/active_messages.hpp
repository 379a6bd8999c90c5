#pragma once

#include "bench/weft_backend.hpp"
#include "common/test_data.hpp"

#include <weft/message.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <optional>
#include <vector>

namespace tool::bench {

/// Numbered active messages of one size. Within a host they go from one buffer into one buffer of the receiver's, as in
/// the OSU benchmarks. Over a network a sender's large ones alternate between two, since weft would otherwise fetch
/// them one at a time. Each message that is verified has different bytes, and a receive buffer of its own.
class ActiveMessages {
public:
    static constexpr weft::Message<weft::Bytes> message{1};

    ActiveMessages(WeftBackend& backend, std::size_t size, bool verify);
    ~ActiveMessages();
    ActiveMessages(const ActiveMessages&) = delete;
    ActiveMessages& operator=(const ActiveMessages&) = delete;

    /// Registers `on_message(source)`.
    template <class Function>
    void listen(Function on_message) {
        const auto place = [this](const weft::Offer& offer) { return std::optional(this->place(offer)); };
        const auto verify = [this, on_message](const weft::Delivery& delivery, weft::Bytes payload) {
            check(delivery, payload);
            recycle(payload);
            on_message(delivery.source());
        };
        const auto take = [this, on_message](const weft::Delivery& delivery, weft::Bytes payload) {
            if (!delivery.placed()) copy_out(payload);
            on_message(delivery.source());
        };
        weft::Worker& worker = backend_.worker();
        verify_ ? worker.on(message, verify, {.place = place}) : worker.on(message, take, {.place = place});
    }

    void send(weft::Peer peer, std::uint64_t count);

    /// Waits until the large sends have ended.
    void finish();

private:
    // Copy the payload out. Otherwise shared memory would be credited with bytes that never left the sender's cache.
    void copy_out(weft::Bytes payload) noexcept {
        if (payload.size() == sizeof(std::uint64_t)) {
            std::memcpy(received_data_.data(), payload.data(), sizeof(std::uint64_t));
        } else if (!payload.empty() && payload.size() == received_data_.size()) {
            std::memcpy(received_data_.data(), payload.data(), payload.size());
        }
    }

    void send_large(weft::Peer peer);
    weft::Placement place(const weft::Offer& offer);
    void recycle(weft::Bytes payload);
    void check(const weft::Delivery& delivery, weft::Bytes payload);

    WeftBackend& backend_;
    std::size_t size_;
    bool verify_;
    std::optional<bool> large_;  // known at the first send
    TestData data_;
    std::vector<std::byte> received_data_;  // unless they are verified
    std::deque<std::vector<std::byte>> buffers_;
    std::vector<std::byte*> free_buffers_;
    std::vector<std::array<std::vector<std::byte>, 2>> double_buffers_;  // for each rank
    std::uint64_t sent_ = 0;
    std::vector<std::uint64_t> received_;  // from each rank
    weft::Counter ended_;
    std::uint64_t posted_ = 0;
};

}  // namespace tool::bench
