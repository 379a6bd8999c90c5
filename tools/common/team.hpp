#pragma once

#include "common/waiter.hpp"

#include <weft/options.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace tool {

/// Handler ids from this one up are for the tools' start-up and coordination. Tests use the ids below it.
inline constexpr weft::HandlerId first_reserved_id = 100;

/// The workers that take part in a test, as one of them sees them. Each has a role, counted from 0.
class Team {
public:
    Team(const Team&) = delete;
    Team& operator=(const Team&) = delete;
    virtual ~Team() = default;

    [[nodiscard]] Waiter& waiter() const noexcept { return waiter_; }
    [[nodiscard]] std::uint32_t role() const noexcept { return role_; }
    [[nodiscard]] std::uint32_t size() const noexcept { return size_; }
    [[nodiscard]] virtual weft::Peer peer(std::uint32_t role) const = 0;

    // These calls are collective and blocking.

    virtual void barrier() = 0;
    virtual void allgather(weft::Bytes mine, std::span<std::byte> all) = 0;

    /// Returns every member's value, indexed by role.
    template <class Value>
    std::vector<Value> gather(const Value& mine) {
        std::vector<Value> all(size_);
        allgather(std::as_bytes(std::span(&mine, 1)), std::as_writable_bytes(std::span(all)));
        return all;
    }

    /// Describes a job whose ranks are this team's members, for starting a new runtime.
    [[nodiscard]] weft::Job as_job();

protected:
    Team(Waiter& waiter, std::uint32_t role, std::size_t size) noexcept
        : waiter_(waiter), role_(role), size_(static_cast<std::uint32_t>(size)) {}

private:
    Waiter& waiter_;
    std::uint32_t role_;
    std::uint32_t size_;
};

/// A team of every worker of a job, which uses the job's collectives.
class JobTeam final : public Team {
public:
    explicit JobTeam(Waiter& waiter) noexcept : Team(waiter, waiter.worker().index(), waiter.worker().size()) {}

    [[nodiscard]] weft::Peer peer(std::uint32_t role) const override { return waiter().worker().member(role); }
    void barrier() override;
    void allgather(weft::Bytes mine, std::span<std::byte> all) override;
};

/// A server and its clients, whose collectives are messages through the server. It installs the worker's `on_leave`
/// callback, which throws if a member disconnects before `leave()`.
class StarTeam final : public Team {
public:
    /// `peers` has an entry for each role. A client needs only the server's.
    StarTeam(Waiter& waiter, std::uint32_t role, std::uint32_t server, std::vector<weft::Peer> peers);

    [[nodiscard]] std::uint32_t server() const noexcept { return server_; }
    [[nodiscard]] weft::Peer peer(std::uint32_t role) const override { return peers_.at(role); }
    void barrier() override { allgather({}, {}); }
    void allgather(weft::Bytes mine, std::span<std::byte> all) override;

    /// The team's last collective call. After it, members may disconnect.
    void leave();

private:
    [[nodiscard]] bool talks_to(weft::Peer peer) const;
    void take(weft::Peer source, std::span<std::byte> into);

    std::uint32_t server_;
    std::vector<weft::Peer> peers_;
    std::map<weft::Peer, std::vector<std::byte>> arrived_;
    bool leaving_ = false;
};

/// Throws an error that says that `whom` has gone, and how.
[[noreturn]] void throw_lost(const char* whom, const weft::Status& status);

}  // namespace tool
