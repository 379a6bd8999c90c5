#pragma once

#include "local/copier.hpp"
#include "local/heap.hpp"
#include "local/keys.hpp"
#include "local/local_peers.hpp"
#include "local/poll_throttle.hpp"
#include "local/rings.hpp"
#include "transport/transport.hpp"

#include <memory>
#include <string_view>

namespace weft::detail::local {

inline constexpr std::string_view provider_name = "local";

/// Reaches the workers of this node through shared memory, and all others through the network transport that it wraps.
class LocalTransport final : public Transport, private Rings::CopyAssistant {
public:
    LocalTransport(std::unique_ptr<Transport> network, std::shared_ptr<const Node> node, std::uint32_t worker,
                   const TransportOptions& options);
    ~LocalTransport() override { LocalTransport::shut_down(); }
    LocalTransport(const LocalTransport&) = delete;
    LocalTransport& operator=(const LocalTransport&) = delete;

    [[nodiscard]] const ProviderInfo& info() const noexcept override { return network_->info(); }
    [[nodiscard]] std::vector<std::string> cautions() const override { return network_->cautions(); }
    [[nodiscard]] Address address() const override { return network_->address(); }
    void set_peers(std::span<const Address> addresses) override { network_->set_peers(addresses); }
    void add_peer(PeerIndex peer, const Address& address, const Route& route, ConnectionIds ids) override;
    void activate() override { network_->activate(); }
    bool monitor(PeerIndex peer) override;
    void tick() override {
        polls_until_housekeeping_ = 1;
        network_->tick();
    }
    void fail_peer(PeerIndex peer) noexcept override;
    void remove_peer(PeerIndex peer) noexcept override { network_->remove_peer(peer); }

    [[nodiscard]] bool is_local(PeerIndex peer) const noexcept override {
        return local_peers_.node().index_of(peer) != Node::not_local;
    }
    [[nodiscard]] std::size_t rma_limit(PeerIndex peer) const noexcept override;
    [[nodiscard]] bool emulates_rma() const noexcept override { return network_->emulates_rma(); }
    [[nodiscard]] bool takes_large_frames() const noexcept override { return network_->takes_large_frames(); }
    [[nodiscard]] std::span<std::byte> frame_memory() const noexcept override {
        return local_peers_.own().frame_pool();
    }
    [[nodiscard]] std::span<std::byte> frame_memory_for(PeerIndex peer) const noexcept override {
        return is_local(peer) ? local_peers_.own().frame_for(local_peers_.node().index_of(peer))
                              : std::span<std::byte>();
    }
    [[nodiscard]] std::byte* collective_segment(PeerIndex peer, std::uint32_t index) override;
    Allocation allocate(std::size_t size) override { return heap_.allocate(size); }
    std::shared_ptr<std::byte> map(PeerIndex peer, const MemoryHandle& handle, std::size_t size,
                                   bool is_writable) override;
    std::unique_ptr<Registration> register_memory(Bytes memory, Access access) override {
        return network_->register_memory(memory, access);
    }
    std::unique_ptr<Registration> register_for(PeerIndex peer, Bytes memory, Access access) override;
    [[nodiscard]] bool reaches_device_memory() const noexcept override { return network_->reaches_device_memory(); }
    std::unique_ptr<Registration> register_device_memory(Bytes memory, Access access, int device) override {
        return network_->register_device_memory(memory, access, device);
    }
    [[nodiscard]] bool deregistering_stops_rma() const noexcept override { return network_->deregistering_stops_rma(); }

    [[nodiscard]] bool can_cancel_rma(PeerIndex peer) const noexcept override {
        return is_local(peer) || network_->can_cancel_rma(peer);
    }
    Status send(PeerIndex peer, const OutgoingFrame& frame, TransportRequest& operation) override;
    Status read(PeerIndex peer, RemoteMemory from, std::span<std::byte> into, const Registration* registration,
                TransportRequest& operation) override;
    Status write(PeerIndex peer, RemoteMemory to, Bytes from, const Registration* registration,
                 TransportRequest& operation) override;
    void cancel(PeerIndex peer, TransportRequest& operation) noexcept override;
    void reap_sends(PeerIndex peer) override;
    std::size_t poll(TransportEvents& listener) override;
    std::shared_ptr<const void> pin(std::uint32_t buffer) override { return network_->pin(buffer); }
    [[nodiscard]] WaitSet wait_set() const noexcept override;
    bool arm() override;
    [[nodiscard]] Time now() noexcept override { return network_->now(); }
    [[nodiscard]] std::uint64_t buffers_cycled() const noexcept override { return network_->buffers_cycled(); }
    void shut_down() noexcept override;

private:
    void on_copy_request(LocalPeer& local_peer, Bytes request) override {
        copier_.on_copy_request(local_peer, request);
    }
    /// The network's transport, for a call after which it should be polled without pause.
    Transport& active_network() noexcept;
    std::size_t poll_network(TransportEvents& listener);
    std::size_t do_housekeeping(TransportEvents& listener);
    void declare_failed(LocalPeer& local_peer, TransportEvents& listener);

    std::unique_ptr<Transport> network_;
    LocalPeers local_peers_;
    Rings rings_;
    Keys keys_;
    Copier copier_;
    Heap heap_;
    PollThrottle throttle_;
    bool rma_;
    bool has_doorbell_;
    bool network_has_peers_;
    bool just_armed_ = false;
    unsigned polls_until_housekeeping_ = 1;
    PollThrottle::Clock::time_point next_liveness_check_;
    std::size_t next_to_check_ = 0;
};

}  // namespace weft::detail::local
