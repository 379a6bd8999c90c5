#include "engine/rendezvous/device_cache.hpp"

#include "base/extents.hpp"
#include "base/secrets.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail {
namespace {

constexpr std::size_t most_device_entries = 256;
constexpr std::size_t most_exports = 1024;  // each tick asks the driver about all of them
constexpr unsigned most_idle_ticks = 50;    // about 5 s

// Process ids repeat between the containers of a host. A forked child cannot use the driver, so it needs no other.
std::uint64_t process_token() {
    static const std::uint64_t token = Secrets().next() | 1U;
    return token;
}

template <class Entry, class Matches>
Entry* find_and_renew(std::deque<Entry>& entries, Matches matches) {
    const auto found = std::ranges::find_if(entries, matches);
    if (found == entries.end()) return nullptr;
    std::rotate(entries.begin(), found, found + 1);
    return &entries.front();
}

template <class Entry>
Entry& add_entry(std::deque<Entry>& entries, Entry entry) {
    if (entries.size() == most_device_entries) entries.pop_back();
    return entries.emplace_front(std::move(entry));
}

}  // namespace

std::unique_ptr<Registration> DeviceCache::register_memory(Bytes memory, Access access, std::optional<PeerIndex> peer) {
    const std::optional<DeviceAllocation> allocation = devices_.find(memory.data());
    if (!allocation || allocation->is_managed) return nullptr;
    // The provider asks the driver for a dmabuf, and a thread of weft's has no context of its own for that.
    const auto try_register = [&] {
        std::unique_ptr<Registration> made;
        devices_.driver().in_context_of(
            memory.data(), [&] { made = transport_.register_device_memory(memory, access, allocation->device); });
        return made;
    };
    const auto register_anew = [&] {
        try {
            return try_register();
        } catch (const Error&) {  // an adapter can reach only so much of a device at once
            if (registered_.empty()) throw;
            registered_.clear();
            return try_register();
        }
    };
    if (!peer || *peer >= options_.peers || !options_.reuses_registrations || !allocation->is_plain)
        return register_anew();
    const auto covers = [&](const Registered& each) {
        return each.id == allocation->id && each.access == access && each.memory.data() == memory.data() &&
               each.memory.size() >= memory.size();
    };
    Registered* entry = find_and_renew(registered_, covers);
    if (entry == nullptr) entry = &add_entry(registered_, {allocation->id, memory, access, register_anew()});
    entry->idle_ticks = 0;
    return std::make_unique<SharedRegistration>(entry->registration, 0);
}

wire::rendezvous::Exported DeviceCache::export_allocation(PeerIndex peer, const void* address) {
    const std::optional<DeviceAllocation> allocation = devices_.find(address);
    const std::optional<IpcHandle> handle = allocation ? devices_.driver().export_handle(*allocation) : std::nullopt;
    if (!handle) return {};
    if (find_and_renew(exports_, [&](const Export& each) { return each.peer == peer && each.id == allocation->id; }) ==
        nullptr)
        exports_.push_front({peer, allocation->id, address});
    return {process_token(), Extent::of(allocation->whole).begin, allocation->whole.size(), *handle};
}

void DeviceCache::take_stale_exports(const std::function<void(PeerIndex, std::uint64_t)>& tell) {
    std::size_t kept = 0;
    for (const Export& each : exports_) {
        if (devices_.driver().allocation_id(each.address) == each.id && kept < most_exports) {
            exports_[kept++] = each;
        } else {
            tell(each.peer, each.id);
        }
    }
    exports_.resize(kept);
}

std::optional<DeviceCache::Mapping> DeviceCache::find_mapping(PeerIndex peer, std::uint64_t id) {
    const Mapped* const found =
        find_and_renew(mapped_, [&](const Mapped& each) { return each.peer == peer && each.id == id; });
    if (found == nullptr) return std::nullopt;
    if (found->opened == nullptr || found->opened->memory() != nullptr) return found->mapping;
    mapped_.pop_front();
    return std::nullopt;
}

DeviceCache::Mapping DeviceCache::map(PeerIndex peer, std::uint64_t id, const wire::rendezvous::Exported& allocation,
                                      const void* near) {
    if (std::optional<Mapping> known = find_mapping(peer, id)) return std::move(*known);
    // Some drivers refuse an allocation while they still map an earlier one that lay at the same address.
    const Extent extent{allocation.address, allocation.size};
    std::erase_if(mapped_, [&](const Mapped& each) {
        return each.process == allocation.process && each.id != id &&
               extent.overlaps({each.address, each.mapping.size});
    });
    Mapping mapping{nullptr, allocation.size};
    std::shared_ptr<const DeviceMapping> opened;
    if (allocation.process == process_token()) {  // which cannot open its own handles, and has no need to
        auto* const own = reinterpret_cast<std::byte*>(allocation.address);  // NOLINT(performance-no-int-to-ptr)
        mapping.memory = {std::shared_ptr<void>(), own};
    } else if (allocation.process != 0) {
        opened = devices_.driver().map(allocation.handle, near);
        if (opened) mapping.memory = {opened, opened->memory()};
    }
    return add_entry(mapped_, {peer, id, allocation.process, allocation.address, std::move(mapping), opened.get()})
        .mapping;
}

void DeviceCache::unmap(PeerIndex peer, std::uint64_t id) {
    std::erase_if(mapped_, [&](const Mapped& each) { return each.peer == peer && each.id == id; });
}

void DeviceCache::unmap_all(PeerIndex peer) {
    std::erase_if(mapped_, [&](const Mapped& each) { return each.peer == peer; });
}

void DeviceCache::age_registrations() {
    for (Registered& entry : registered_) ++entry.idle_ticks;
    while (!registered_.empty() && registered_.back().idle_ticks > most_idle_ticks) registered_.pop_back();
}

void DeviceCache::clear() noexcept {
    mapped_.clear();
    exports_.clear();
    registered_.clear();
}

}  // namespace weft::detail
