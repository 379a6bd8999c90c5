#pragma once

#include "base/file_descriptor.hpp"
#include "base/ip_address.hpp"

#include <cstdint>
#include <optional>
#include <vector>

namespace weft::detail {

/// Each rank listens at a TCP port for as long as its runtime lives, and says nothing there. The kernel completes a
/// connection even for a process that is busy or stopped, and refuses it for one that has ended. Connections stay in
/// the listener's queue, so they cost the rank no descriptor. Any thread may use this once it has its addresses.
class Beacons {
public:
    /// Throws if it cannot listen there.
    explicit Beacons(const IpAddress& host);
    ~Beacons() { put_out(); }
    Beacons(const Beacons&) = delete;
    Beacons& operator=(const Beacons&) = delete;

    [[nodiscard]] const SocketAddress& own() const noexcept { return own_; }
    /// For each rank. A port of 0 means that it cannot be watched.
    void set_addresses(std::vector<SocketAddress> addresses) noexcept { addresses_ = std::move(addresses); }
    [[nodiscard]] const SocketAddress& of(std::uint32_t rank) const noexcept { return addresses_[rank]; }

    /// Makes room in a queue that is filling up. Those who still watch connect again.
    void tend() const noexcept;
    void put_out() const noexcept;

private:
    FileDescriptor listener_;
    pid_t process_ = getpid();
    SocketAddress own_;
    std::vector<SocketAddress> addresses_;
};

/// A connection to a beacon, which never blocks.
class Sightline {
public:
    /// Begins to connect. Throws if there is no descriptor to be had.
    explicit Sightline(const SocketAddress& beacon);

    [[nodiscard]] int descriptor() const noexcept { return socket_.get(); }
    /// What to poll for.
    [[nodiscard]] short events() const noexcept;
    /// Call when those have come. 0 if it has connected, and otherwise the system's error that has ended it.
    [[nodiscard]] int update() noexcept;
    [[nodiscard]] bool has_connected() const noexcept { return connected_; }

private:
    FileDescriptor socket_;
    int error_ = 0;
    bool connected_ = false;
};

}  // namespace weft::detail
