#pragma once

#include "base/pages.hpp"
#include "verbs/device.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace weft::detail::verbs {

/// What one end of a reliable connection (RC) must know of the other to connect its queue pair.
struct ConnectMessage {
    ConnectionIds ids;     // as the sender has it
    PeerIndex sender = 0;  // its index in its own job
    std::uint32_t pair = 0;
    std::uint32_t first_packet = 0;
    std::uint32_t ready = 0;  // the sender's queue pair can receive
};

/// The unreliable datagram (UD) queue pair that carries connect messages. They may be lost or repeated.
class UdConnector {
public:
    /// Each of its two queues has `depth` entries. Throws.
    UdConnector(const Device& device, ibv_cq* completions, std::uint32_t depth, std::uint32_t key);

    [[nodiscard]] std::uint32_t number() const noexcept { return pair_->qp_num; }

    /// Returns false if the send queue is full. Throws if the post fails.
    bool send(const ConnectMessage& message, const Path& path, std::shared_ptr<ibv_ah> address);

    /// These take a completion, and throw if it shows that the queue pair has failed.
    void on_sent(const ibv_wc& completion);
    std::optional<ConnectMessage> on_received(const ibv_wc& completion);

private:
    [[nodiscard]] std::span<std::byte> outgoing(std::uint32_t slot) const noexcept;
    [[nodiscard]] std::span<std::byte> incoming(std::uint32_t slot) const noexcept;
    void post_receive(std::uint32_t slot);

    const Device& device_;
    std::uint32_t depth_;
    Pages memory_;
    std::unique_ptr<Registration> registration_;
    std::vector<std::shared_ptr<ibv_ah>> addresses_;  // of the sends in flight, by slot
    std::uint32_t next_slot_ = 0;
    Handle<ibv_qp> pair_;
};

}  // namespace weft::detail::verbs
