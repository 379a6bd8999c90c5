#pragma once

#include "bench/bench.hpp"
#include "common/pattern.hpp"

#include <weft/message.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <optional>
#include <vector>

namespace tool::bench {

/// Numbered messages of one size between ranks. They go from one buffer into another of the receiver's own, as
/// in the OSU benchmarks. When they are verified, each has different bytes and a place of its own.
class Channel {
public:
    static constexpr weft::Message<weft::Bytes> message{1};

    Channel(Bench& bench, std::size_t size, bool verify);
    ~Channel();
    Channel(const Channel&) = delete;
    Channel& operator=(const Channel&) = delete;

    /// Registers `on_message(source)`.
    template <class Function>
    void listen(Function on_message) {
        const auto place = [this](const weft::Offer& offer) { return std::optional(this->place(offer)); };
        const auto handle = [this, on_message](const weft::Delivery& delivery, weft::Bytes payload) {
            if (verify_) {
                check(delivery, payload);
            } else {
                land(payload);
            }
            on_message(delivery.source());
        };
        bench_.worker().on(message, handle, {.place = place});
    }

    void send(weft::Peer peer, std::uint64_t count);

    /// Waits until the large sends have ended.
    void finish();

private:
    // Shared memory would otherwise get credit for bytes that never left the sender's cache.
    void land(weft::Bytes payload) noexcept {
        if (payload.size() == sizeof(std::uint64_t)) {
            std::memcpy(landing_.data(), payload.data(), sizeof(std::uint64_t));
        } else if (payload.data() != landing_.data() && !payload.empty() && payload.size() == landing_.size()) {
            std::memcpy(landing_.data(), payload.data(), payload.size());
        }
    }

    void send_large(weft::Peer peer);
    weft::Placement place(const weft::Offer& offer);
    void check(const weft::Delivery& delivery, weft::Bytes payload);

    Bench& bench_;
    std::size_t size_;
    bool verify_;
    std::optional<bool> large_;  // known at the first send
    Pattern pattern_;
    std::vector<std::byte> landing_;  // unless they are verified
    std::deque<std::vector<std::byte>> buffers_;
    std::vector<std::byte*> free_buffers_;
    std::uint64_t sent_ = 0;
    std::vector<std::uint64_t> received_;  // from each rank
    weft::Counter ended_;
    std::uint64_t posted_ = 0;
};

}  // namespace tool::bench
