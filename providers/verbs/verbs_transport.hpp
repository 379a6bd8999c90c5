#pragma once

#include "base/file_descriptor.hpp"
#include "transport/receive_ring.hpp"
#include "transport/registration_cache.hpp"
#include "transport/transport.hpp"
#include "verbs/completion_queue.hpp"
#include "verbs/device.hpp"
#include "verbs/peers.hpp"

#include <optional>

namespace weft::detail::verbs {

/// Frames over reliable queue pairs that share one receive queue and one completion queue.
class VerbsTransport final : public Transport {
public:
    VerbsTransport(const Port& port, const Settings& resolved, const TransportOptions& options, Log log);

    [[nodiscard]] const ProviderInfo& info() const noexcept override { return info_; }
    [[nodiscard]] std::vector<std::string> cautions() const override;
    [[nodiscard]] Address address() const override { return peers_->address(); }
    void set_peers(std::span<const Address> addresses) override { peers_->set_job(addresses); }
    void add_peer(PeerIndex peer, const Address& address, const Route& route, ConnectionIds ids) override;
    void fail_peer(PeerIndex peer) noexcept override {
        if (peers_) peers_->abandon(peer);
    }
    void remove_peer(PeerIndex peer) noexcept override {
        if (peers_) peers_->remove(peer);
    }
    std::unique_ptr<Registration> register_memory(Bytes memory, Access access) override {
        return device_.register_memory(memory, access);
    }
    std::unique_ptr<Registration> register_for(PeerIndex peer, Bytes memory, Access access) override {
        return cache_.find_or_register(peer, memory, access);
    }
    void tick() override { cache_.drop_stale(); }
    [[nodiscard]] bool deregistering_stops_rma() const noexcept override { return true; }
    Status send(PeerIndex peer, const OutgoingFrame& frame, TransportRequest& operation) override;
    Status read(PeerIndex peer, RemoteMemory from, std::span<std::byte> into, const Registration* registration,
                TransportRequest& operation) override;
    Status write(PeerIndex peer, RemoteMemory to, Bytes from, const Registration* registration,
                 TransportRequest& operation) override;
    std::size_t poll(TransportEvents& listener) override;
    std::shared_ptr<const void> pin(std::uint32_t buffer) override { return ring_.pin(buffer); }
    [[nodiscard]] WaitSet wait_set() const noexcept override { return WaitSet(epoll_ ? epoll_->get() : -1); }
    bool arm() override;
    [[nodiscard]] Time now() noexcept override;
    [[nodiscard]] std::uint64_t buffers_cycled() const noexcept override { return ring_.cycled(); }
    void shut_down() noexcept override { peers_.reset(); }

private:
    /// How the completion queue is divided. It holds everything that can be posted, so it cannot overrun.
    struct Room {
        Room(const ibv_device_attr& limits, const TransportOptions& options);

        std::size_t receives;
        std::size_t connect_messages;  // each way
        std::size_t requests;
    };

    Status post(PeerIndex peer, const WorkRequest& request) {
        return peers_ ? peers_->post(peer, request) : Status(Code::closed);
    }
    Status transfer(PeerIndex peer, ibv_wr_opcode opcode, RemoteMemory remote, Bytes local,
                    const Registration* registration, TransportRequest& operation);
    Status post_buffers();
    void complete(const ibv_wc& completion, std::optional<Time> time, TransportEvents& listener);
    void receive(const ibv_wc& completion, std::optional<Time> time, TransportEvents& listener);
    std::size_t take_events(TransportEvents& listener);
    void on_event(ibv_event_type type, std::uint32_t subject, TransportEvents& listener);

    // In the order that closes them correctly.
    Device device_;
    RegistrationCache cache_;
    Room room_;
    ReceiveRing ring_;
    std::unique_ptr<Registration> ring_registration_;
    CompletionQueue completions_;
    Handle<ibv_srq> receives_;
    PairResources resources_;
    std::optional<Peers> peers_;  // until it is shut down
    std::optional<FileDescriptor> epoll_;

    ProviderInfo info_;
    Log log_;
    std::size_t most_pairs_;  // of this host, if every worker talks to every peer
    Time next_event_check_ = {};
    bool may_have_slept_ = false;
};

}  // namespace weft::detail::verbs
