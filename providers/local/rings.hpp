#pragma once

#include "base/pool.hpp"
#include "local/local_peers.hpp"

#include <cstddef>
#include <cstdint>

namespace weft::detail::local {

/// Sends and receives frames through the rings. A frame that fits a slot is copied into it. A longer one stays where it
/// was packed, and its send completes when the receiver has handled it there.
class Rings {
public:
    class CopyAssistant {
    public:
        virtual void on_copy_request(LocalPeer& local_peer, Bytes request) = 0;

    protected:
        ~CopyAssistant() = default;
    };

    Rings(LocalPeers& local_peers, CopyAssistant& assistant) : local_peers_(local_peers), assistant_(assistant) {
        const Layout& layout = local_peers.own().layout();
        in_place_pool_.reserve(layout.frame_bytes / layout.frame_limit);
    }

    Status send(LocalPeer& to, const OutgoingFrame& frame, TransportRequest& operation);

    [[nodiscard]] static bool has_room(LocalPeer& to) noexcept {
        if (to.sent - to.known_consumed <= to.out_mask) [[likely]] {
            return true;
        }
        to.known_consumed = to.out.consumed.load(std::memory_order_acquire);
        return to.sent - to.known_consumed <= to.out_mask;
    }

    /// The caller must have checked `has_room`.
    void send_copy_request(LocalPeer& to, Bytes request) noexcept;

    /// Receives a bounded batch from the peer, and completes the in-place sends that it has consumed. If something has
    /// arrived, it leaves those sends to the next call, so that their cache misses do not delay the program's answer.
    std::size_t collect(LocalPeer& from, TransportEvents& listener) {
        const std::size_t events = from.has_arrival() ? receive(from, listener) : 0;
        if (from.in_place_sends.empty()) return events;
        from.defers_sends = events != 0 && !from.defers_sends;
        return from.defers_sends ? events : events + end_consumed_sends(from);
    }

    std::size_t end_consumed_sends(LocalPeer& local_peer);
    void end_in_place_sends(LocalPeer& local_peer, const Status& status);

private:
    Status send_in_place(LocalPeer& to, const OutgoingFrame& frame, TransportRequest& operation);
    void publish(LocalPeer& to, std::uint64_t header, Bytes bytes) noexcept;
    std::size_t receive(LocalPeer& from, TransportEvents& listener);
    void receive_in_place(LocalPeer& from, SlotHeader header, std::uint64_t offset, TransportEvents& listener);
    void end_oldest_send(LocalPeer& local_peer, const Status& status);

    LocalPeers& local_peers_;
    CopyAssistant& assistant_;
    Pool<InPlaceSend> in_place_pool_;
};

}  // namespace weft::detail::local
