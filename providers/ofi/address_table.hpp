#pragma once

#include "ofi/endpoint.hpp"
#include "transport/transport.hpp"

#include <map>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace weft::detail::ofi {

/// An endpoint's address vector: maps each `PeerIndex` to libfabric's `fi_addr_t`.
class AddressTable {
public:
    explicit AddressTable(const Endpoint& endpoint) noexcept : endpoint_(endpoint) {}

    [[nodiscard]] Address own() const;
    [[nodiscard]] fi_addr_t operator[](PeerIndex peer) const noexcept { return handles_[peer]; }

    void set_job(std::span<const Address> addresses);
    void add(PeerIndex peer, const Address& address, const Route& route);
    void remove(PeerIndex peer) noexcept;

    /// Makes the provider forget every peer. Nothing may be posted or added afterwards.
    void withdraw_all() noexcept;

private:
    struct Entry {
        fi_addr_t handle = FI_ADDR_NOTAVAIL;
        std::uint64_t serial = 0;
        std::size_t uses = 0;
        bool of_job = false;  // it is also a worker of the job, so it must stay
    };
    using Entries = std::map<Address, Entry, std::less<>>;

    [[nodiscard]] Address reachable_form(const Address& address, const Route& route) const;
    [[nodiscard]] fi_addr_t insert(Address address) const;
    void remove_predecessors(const Address& address) noexcept;
    [[nodiscard]] Entries::iterator newest_with(std::string_view prefix) noexcept;
    void erase(Entries::iterator entry) noexcept;

    const Endpoint& endpoint_;
    std::vector<fi_addr_t> handles_;
    std::size_t job_size_ = 0;
    std::uint64_t insertions_ = 0;
    Entries entries_;  // two connections may lead to one endpoint, and not every provider counts that
    std::unordered_map<PeerIndex, Entries::iterator> added_;
};

}  // namespace weft::detail::ofi
