#pragma once

#include "base/list.hpp"
#include "base/pool.hpp"
#include "local/keys.hpp"
#include "local/rings.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

namespace weft::detail::local {

/// RMA reads and writes of a local peer's memory. One core cannot use all of the memory bandwidth, so the worker that
/// posts a large copy, its owner, cuts it into slices and sends the peer a copy request. The peer, its assistant, helps
/// only if it is polling and has no copies of its own, and the owner waits for it only for a slice that it has claimed.
class Copier {
public:
    /// The most bytes in one read or write.
    static constexpr std::size_t largest = std::size_t{16} << 20U;

    Copier(LocalPeers& local_peers, Rings& rings, Keys& keys) noexcept
        : local_peers_(local_peers), rings_(rings), keys_(keys) {}

    Status start(LocalPeer& local_peer, Direction direction, std::span<std::byte> here, RemoteMemory there,
                 TransportRequest& operation);

    /// Implements `Transport::cancel`, in constant time.
    void cancel(const TransportRequest& operation) noexcept;
    void on_copy_request(LocalPeer& local_peer, Bytes bytes);

    /// Copies a bounded number of bytes, and completes the copies that have finished. Returns the number of events.
    std::size_t advance() { return copies_.empty() && jobs_.empty() ? 0 : copy_some(); }

    /// Whether `advance` has work that does not depend on a peer.
    [[nodiscard]] bool has_work() const noexcept;

    /// Drops all copies without completing them. The keys must have been revoked.
    void shut_down() noexcept;

private:
    /// Asks the peer to help with a copy. It travels in one slot of the ring.
    struct CopyRequest {
        RemoteMemory owner_memory;
        RemoteMemory assistant_memory;
        std::uint64_t size = 0;
        std::uint32_t generation = 0;
        std::uint16_t claims = 0;  // an index into `Ring::claims`
        std::uint16_t owner_reads = 0;
    };

    /// A read or write that this worker has posted.
    struct Copy {
        [[nodiscard]] std::atomic<Claims>& claims() noexcept {
            return shared_claims ? local_peer->out.claims[*shared_claims] : own_claims;
        }

        std::uint64_t id = 0;
        LocalPeer* local_peer = nullptr;
        Direction direction = Direction::read;
        std::span<std::byte> here;
        RemoteMemory there;
        TransportRequest* operation = nullptr;  // null once it is cancelled
        std::atomic<Claims> own_claims;
        std::optional<std::uint16_t> shared_claims;  // its index in `Ring::claims`, if help was requested
        std::unique_ptr<Registration> exposure;
        Status failure;
        Copy* next = nullptr;
    };

    /// A peer's copy that this worker has been asked to help with.
    struct CopyJob {
        std::uint64_t id = 0;
        LocalPeer* local_peer = nullptr;
        CopyRequest request;
        CopyJob* next = nullptr;
    };

    void ask_for_help(Copy& copy);
    std::size_t copy_some();
    std::size_t copy_own_slice(Copy& copy);
    std::size_t copy_slice_for(const CopyJob& job);
    void end(Copy& copy);
    [[nodiscard]] static bool is_over(Copy& copy) noexcept;

    LocalPeers& local_peers_;
    Rings& rings_;
    Keys& keys_;
    Pool<Copy> copy_pool_;
    Pool<CopyJob> job_pool_;
    List<Copy> copies_;
    List<CopyJob> jobs_;
    std::uint32_t generation_ = 0;
};

}  // namespace weft::detail::local
