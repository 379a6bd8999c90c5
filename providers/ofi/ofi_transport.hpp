#pragma once

#include "ofi/address_table.hpp"
#include "ofi/endpoint.hpp"
#include "ofi/provider_sockets.hpp"
#include "ofi/proxies.hpp"
#include "ofi/registrar.hpp"
#include "transport/receive_ring.hpp"
#include "transport/registration_cache.hpp"
#include "transport/transport.hpp"

#include <optional>
#include <string_view>

namespace weft::detail::ofi {

/// Frames over a libfabric RDM endpoint.
class OfiTransport final : public Transport {
public:
    OfiTransport(const fi_info& entry, const TransportOptions& options, std::string_view job_name);
    ~OfiTransport() override { OfiTransport::shut_down(); }

    [[nodiscard]] const ProviderInfo& info() const noexcept override { return objects_.features; }
    [[nodiscard]] std::vector<std::string> cautions() const override;
    [[nodiscard]] Address address() const override { return objects_.endpoint ? peers_.own() : Address(); }
    void set_peers(std::span<const Address> addresses) override;
    void activate() override;
    void add_peer(PeerIndex peer, const Address& address, const Route& route, ConnectionIds /*ids*/) override {
        peers_.add(peer, address, route);
    }
    void tick() override {
        if (sockets_) sockets_->on_tick();
        if (cache_) cache_->drop_stale();
    }
    void fail_peer(PeerIndex peer) noexcept override {
        if (sockets_) sockets_->on_peer_failure(peer);
    }
    void disconnect(PeerIndex peer) override {
        if (sockets_) sockets_->cut(peer);
    }
    void remove_peer(PeerIndex peer) noexcept override { peers_.remove(peer); }
    [[nodiscard]] bool emulates_rma() const noexcept override { return objects_.quirks.uses_sockets; }
    [[nodiscard]] bool takes_large_frames() const noexcept override { return takes_large_frames_; }
    std::unique_ptr<Registration> register_memory(Bytes memory, Access access) override;
    std::unique_ptr<Registration> register_for(PeerIndex peer, Bytes memory, Access access) override;
    [[nodiscard]] bool reaches_device_memory() const noexcept override { return (objects_.info->caps & FI_HMEM) != 0; }
    std::unique_ptr<Registration> register_device_memory(Bytes memory, Access access, int device) override {
        return registrar_.register_memory(memory, access, Registrar::Caching::forbidden, device);
    }
    [[nodiscard]] bool deregistering_stops_rma() const noexcept override {
        return !objects_.quirks.rma_outlives_registration;
    }
    Status send(PeerIndex peer, const OutgoingFrame& frame, TransportRequest& operation) override;
    Status read(PeerIndex peer, RemoteMemory from, std::span<std::byte> into, const Registration* registration,
                TransportRequest& operation) override;
    Status write(PeerIndex peer, RemoteMemory to, Bytes from, const Registration* registration,
                 TransportRequest& operation) override;
    std::size_t poll(TransportEvents& listener) override;
    std::shared_ptr<const void> pin(std::uint32_t buffer) override { return ring_.pin(buffer); }
    [[nodiscard]] WaitSet wait_set() const noexcept override { return WaitSet(objects_.wait_descriptor); }
    bool arm() override;
    [[nodiscard]] std::uint64_t buffers_cycled() const noexcept override { return ring_.cycled(); }
    void shut_down() noexcept override;

private:
    void fail_reads() noexcept;
    Status post_frame(PeerIndex peer, const OutgoingFrame& frame, TransportRequest& operation);
    /// The status for what a posting call of libfabric has returned.
    [[nodiscard]] Status posted(long result, std::string_view call, Code accepted) const;
    template <class Call>
    Status post(TransportRequest& operation, std::string_view name, Call call);
    void try_pinning(std::size_t size);
    Status post_buffers();
    void complete(const fi_cq_data_entry& entry, std::optional<Time> polled, TransportEvents& listener);
    void complete_with_error(TransportEvents& listener);
    std::size_t read_events(TransportEvents& listener);
    [[nodiscard]] Status failure_of(std::string_view what, int error, int provider_error, const char* detail) const;

    Endpoint objects_;
    Registrar registrar_{objects_};
    ReceiveRing ring_;
    std::unique_ptr<Registration> ring_registration_;
    std::optional<RegistrationCache> cache_;
    bool reuses_registrations_;
    std::size_t most_sockets_;  // of this process, if every worker talks to every peer
    bool confirms_writes_;
    bool takes_large_frames_ = objects_.endpoint && objects_.largest_frame != objects_.features.frame_limit;
    AddressTable peers_{objects_};
    Proxies proxies_;
    std::optional<ProviderSockets> sockets_;
    std::array<fi_cq_data_entry, 32> batch_{};
    std::span<const fi_cq_data_entry> unread_;  // of that batch; a nested poll goes on with them
    std::size_t reads_ = 0;                     // that are in flight, or have failed
    unsigned polls_until_events_ = 1;
    bool posting_fails_ = false;
};

}  // namespace weft::detail::ofi
