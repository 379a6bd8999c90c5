#pragma once

#include "common/test_data.hpp"
#include "common/waiter.hpp"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

// The server and client threads of the echo test. Each object has its own cache lines, since it counts every message.
namespace tool::bench {

/// Sends every message back to where it came from.
class alignas(128) Echoer {
public:
    explicit Echoer(weft::Worker& worker);

    [[nodiscard]] Waiter& waiter() noexcept { return waiter_; }

    /// Returns how many messages have been echoed since the last call.
    std::uint64_t take_count() noexcept;

    /// Runs until the waiter is interrupted.
    [[noreturn]] void serve();

private:
    struct Reply {
        weft::Peer client;
        std::vector<std::byte> payload;
    };

    Waiter waiter_;
    std::uint64_t count_ = 0;
    std::deque<Reply> late_;  // replies that try_send refused; bounded by the windows
};

/// A client, which keeps a window of messages in flight to the server and back.
class alignas(128) Caller {
public:
    Caller(weft::Worker& worker, std::uint32_t number, bool verify);

    [[nodiscard]] Waiter& waiter() noexcept { return waiter_; }
    void set_server(weft::Peer server) noexcept { server_ = server; }
    void set_load(std::size_t size, std::uint64_t window);

    /// Sends `limit` messages, or fewer but at least one if `stop` is set, and waits for the replies. Returns how many.
    std::uint64_t run(std::uint64_t limit, const std::atomic<bool>& stop);

private:
    void send(std::uint64_t count);

    Waiter waiter_;
    std::uint32_t number_;  // among all clients, so that no two send the same
    bool verify_;
    std::uint64_t window_ = 1;
    weft::Peer server_;
    std::optional<TestData> data_;
    std::uint64_t sent_ = 0;
    std::uint64_t received_ = 0;
    std::uint64_t large_pending_ = 0;
};

}  // namespace tool::bench
