#pragma once

#include "check/trial.hpp"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace tool::check {

using Sizes = std::vector<std::size_t>;

/// Numbered active messages to the next rank, and the same from the previous one. Each that comes is verified: its
/// source, its place in the order, its immediate and every byte. Create it with `Trial::keep`.
class Stream {
public:
    static constexpr weft::Message<> message{1};

    struct Plan {
        /// Gives the sizes of the messages on a link. The sender and the receiver both call it.
        std::function<Sizes(const Link&)> sizes;
        /// Whether two messages in three carry an immediate value.
        bool immediates = false;
        /// Runs in the handler, after the verification.
        std::function<void(std::size_t number, const weft::Delivery&, weft::Bytes)> inspect = {};
        weft::HandlerOptions handler = {};
        std::uint16_t sending_worker = 0;
        std::uint16_t receiving_worker = 0;
    };

    static Stream& open(Trial& trial, Plan plan) { return trial.keep<Stream>(trial, std::move(plan)); }
    Stream(Trial& trial, Plan plan);

    [[nodiscard]] const Sizes& outgoing() const noexcept { return outgoing_; }
    [[nodiscard]] const Sizes& incoming() const noexcept { return incoming_; }

    /// Messages must be sent in the order of their numbers.
    void send(std::size_t number, weft::SendOptions options = {});
    void await(std::size_t number);

    void send_all();
    void await_all();
    void exchange() {
        send_all();
        await_all();
    }

private:
    [[nodiscard]] std::optional<std::uint32_t> immediate_for(std::size_t number, std::uint32_t random) const;
    void verify(const weft::Delivery& delivery, weft::Bytes payload);

    Trial& trial_;
    Plan plan_;
    weft::Peer source_;
    Sizes outgoing_;
    Sizes incoming_;
    std::atomic<std::size_t> handled_ = 0;
};

/// The same sizes over every link.
inline auto fixed(Sizes sizes) {
    return [sizes = std::move(sizes)](const Link& /*link*/) { return sizes; };
}

}  // namespace tool::check
