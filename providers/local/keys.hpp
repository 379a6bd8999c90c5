#pragma once

#include "base/pool.hpp"
#include "local/local_peers.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>

namespace weft::detail::local {

enum class Direction : std::uint8_t { read, write };

/// Memory keys: they let a local peer copy to and from this worker's memory, and can be revoked without the peer's
/// help.
///
/// The copying side writes the remote range and its key into its ring's window, checks that the key is still in the
/// owner's table, and passes that very window to the kernel as the remote iovec. To revoke a key, the owner removes it
/// from its table and then empties any window that holds it. So a peer that was stopped after its check copies nothing
/// when it resumes, and a peer that is already in the kernel, where it cannot be stopped, is waited for.
class Keys {
public:
    explicit Keys(LocalPeers& local_peers) noexcept : local_peers_(local_peers) {}

    /// Registers memory for that peer alone, until the result is destroyed. Returns null if the table is full, or if
    /// the new key's entry in it is in use.
    std::unique_ptr<Registration> expose(LocalPeer& local_peer, Bytes memory);

    /// The local address of a range that the peer names. Null unless the key was given to that peer and covers the
    /// range.
    [[nodiscard]] std::byte* find(const LocalPeer& local_peer, RemoteMemory memory, std::size_t size) noexcept;

    /// Copies between this process and memory that the peer has exposed, with process_vm_readv or process_vm_writev.
    /// Fails with `cancelled` if the peer has revoked the key.
    Status copy(LocalPeer& local_peer, Direction direction, std::span<std::byte> here, RemoteMemory there) const;

    void revoke_all() noexcept;

private:
    struct Entry {
        std::uint64_t id = 0;
        LocalPeer* local_peer = nullptr;
        Bytes memory;
    };
    class Exposure;

    void revoke(const Entry& entry) noexcept;
    [[nodiscard]] bool is_same_process(LocalPeer& local_peer) const noexcept;

    LocalPeers& local_peers_;
    Pool<Entry> entries_;
};

}  // namespace weft::detail::local
