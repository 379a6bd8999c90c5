#pragma once

#include "base/file_descriptor.hpp"
#include "base/ip_address.hpp"
#include "wire/notes.hpp"

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

namespace weft::detail {

/// A client that has said hello to one worker, and is for another.
struct Referral {
    FileDescriptor socket;
    wire::Hello hello;
};

/// A runtime's listening sockets. Any of its workers may accept from them, and any thread may use this.
class Entrance {
public:
    /// Throws if it cannot listen there.
    Entrance(std::string_view address, std::uint16_t workers);

    [[nodiscard]] const std::vector<FileDescriptor>& sockets() const noexcept { return sockets_; }
    [[nodiscard]] const std::vector<IpAddress>& hosts() const noexcept { return hosts_; }
    [[nodiscard]] std::uint16_t port() const noexcept { return port_; }
    [[nodiscard]] bool is_on_loopback() const noexcept;

    /// How many clients each worker lets wait to be admitted. Past that the oldest gives way.
    [[nodiscard]] std::size_t most_waiting() const noexcept;

    /// Throws if there is no such worker.
    std::uint16_t worker_for(const wire::Hello& hello);

    void refer(std::uint16_t worker, Referral referral);
    std::deque<Referral> take_referrals(std::uint16_t worker);

    /// Readable while the worker has referrals.
    [[nodiscard]] int bell(std::uint16_t worker) const noexcept { return trays_[worker].bell.get(); }

    /// Refuses clients from now on.
    void close() noexcept;

private:
    struct Tray {
        Tray();
        FileDescriptor bell;
        std::deque<Referral> referrals;
    };

    int listen_at(SocketAddress address);

    std::vector<FileDescriptor> sockets_;
    std::vector<IpAddress> hosts_;
    std::uint16_t port_ = 0;
    std::atomic<std::uint64_t> turn_ = 0;
    std::mutex mutex_;
    std::vector<Tray> trays_;
};

}  // namespace weft::detail
