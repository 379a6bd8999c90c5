#pragma once

#include "device/devices.hpp"
#include "engine/core/limits.hpp"
#include "engine/rendezvous/records.hpp"
#include "transport/transport.hpp"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>

namespace weft::detail {

/// Keeps the mappings of peers' device memory and the registrations of this worker's own, since making either takes
/// longer than most transfers. Entries are found by the allocation's id, so an address that is used again finds none.
///
/// An entry keeps memory that has been freed from going back to its device, so a registration that is not used is soon
/// dropped. Closing a mapping waits for all of the program's kernels, and one of those may be waiting for this worker.
/// So a mapping stays until its owner says that the memory has been freed.
class DeviceCache {
public:
    DeviceCache(Devices& devices, Transport& transport, const Limits& limits) noexcept
        : devices_(devices), transport_(transport), options_(limits.transport) {}

    /// As `Transport::register_for`, or with no peer as `register_memory`. Null for managed memory.
    std::unique_ptr<Registration> register_memory(Bytes memory, Access access, std::optional<PeerIndex> peer);

    wire::rendezvous::Exported export_allocation(PeerIndex peer, const void* address);
    /// Calls `tell(peer, id)` for each exported allocation that its peer should no longer map.
    void take_stale_exports(const std::function<void(PeerIndex, std::uint64_t)>& tell);

    /// The first byte of an allocation, with null if it cannot be mapped.
    struct Mapping {
        std::shared_ptr<std::byte> memory;
        std::size_t size = 0;
    };
    /// Empty unless `map` has been called for it lately.
    std::optional<Mapping> find_mapping(PeerIndex peer, std::uint64_t id);
    /// `near` is the device memory to which it will be copied.
    Mapping map(PeerIndex peer, std::uint64_t id, const wire::rendezvous::Exported& allocation, const void* near);
    void unmap(PeerIndex peer, std::uint64_t id);
    void unmap_all(PeerIndex peer);

    void age_registrations();
    [[nodiscard]] bool needs_tick() const noexcept { return !exports_.empty() || !registered_.empty(); }
    void clear() noexcept;

private:
    struct Mapped {
        PeerIndex peer = 0;
        std::uint64_t id = 0;
        std::uint64_t process = 0;
        std::uint64_t address = 0;  // in that process
        Mapping mapping;
        const DeviceMapping* opened = nullptr;  // which `mapping` keeps alive
    };
    struct Export {
        PeerIndex peer = 0;
        std::uint64_t id = 0;
        const void* address = nullptr;
    };
    struct Registered {
        std::uint64_t id = 0;
        Bytes memory;
        Access access = Access::local;
        std::shared_ptr<const Registration> registration;
        unsigned idle_ticks = 0;
    };

    Devices& devices_;
    Transport& transport_;
    const TransportOptions& options_;
    std::deque<Mapped> mapped_;  // in each, the most recently used is first
    std::deque<Export> exports_;
    std::deque<Registered> registered_;
};

}  // namespace weft::detail
