#pragma once

#include "base/file_descriptor.hpp"
#include "base/ip_address.hpp"
#include "wire/control_messages.hpp"

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

namespace weft::detail {

/// A client's socket that one worker accepted, and whose hello asks for another worker.
struct Handoff {
    FileDescriptor socket;
    wire::Hello hello;
};

/// A runtime's listening sockets. Any of its workers may accept from them, and any thread may use this object.
class TcpListener {
public:
    /// Throws if it cannot listen at `address`.
    TcpListener(std::string_view address, std::uint16_t workers);

    [[nodiscard]] const std::vector<FileDescriptor>& sockets() const noexcept { return sockets_; }
    [[nodiscard]] const std::vector<IpAddress>& hosts() const noexcept { return hosts_; }
    [[nodiscard]] std::uint16_t port() const noexcept { return port_; }
    [[nodiscard]] bool is_on_loopback() const noexcept;

    /// The most unauthenticated clients that one worker keeps. Beyond that it drops the oldest.
    [[nodiscard]] std::size_t max_pending_accepts() const noexcept;

    /// The worker that serves this client. Throws if the client asks for one that does not exist.
    std::uint16_t worker_for(const wire::Hello& hello);

    void hand_off(std::uint16_t worker, Handoff handoff);
    std::deque<Handoff> take_handoffs(std::uint16_t worker);

    /// An eventfd that is readable while handoffs are queued for the worker.
    [[nodiscard]] int doorbell(std::uint16_t worker) const noexcept { return queues_[worker].doorbell.get(); }

    /// Refuses clients from now on.
    void close() noexcept;

private:
    struct HandoffQueue {
        HandoffQueue();
        FileDescriptor doorbell;
        std::deque<Handoff> handoffs;
    };

    int listen_at(SocketAddress address);

    std::vector<FileDescriptor> sockets_;
    std::vector<IpAddress> hosts_;
    std::uint16_t port_ = 0;
    std::atomic<std::uint64_t> turn_ = 0;
    std::mutex mutex_;
    std::vector<HandoffQueue> queues_;
};

}  // namespace weft::detail
