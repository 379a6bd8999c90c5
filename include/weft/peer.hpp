#pragma once

#include <compare>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <utility>

namespace weft {

namespace detail {
class PeerTable;
}

/// A process of the job, counted from 0. `Rank(3)` makes one and `value()` reads it, so that no other number passes
/// for a rank by mistake.
class Rank {
public:
    constexpr Rank() noexcept = default;

    /// A value that no job could hold stays out of range, instead of wrapping around to some other rank.
    template <std::integral Integer>
    constexpr explicit Rank(Integer value) noexcept
        : value_(std::in_range<std::uint32_t>(value) ? static_cast<std::uint32_t>(value)
                                                     : std::numeric_limits<std::uint32_t>::max()) {}

    [[nodiscard]] constexpr std::uint32_t value() const noexcept { return value_; }
    constexpr auto operator<=>(const Rank&) const noexcept = default;

private:
    std::uint32_t value_ = 0;
};

/// Where a message goes to or came from: one worker of one process. A rank converts to its first worker.
class Peer {
public:
    constexpr Peer() noexcept = default;
    constexpr Peer(Rank rank, std::uint16_t worker = 0) noexcept  // NOLINT(google-explicit-constructor)
        : bits_(rank.value() | std::uint64_t{worker} << worker_shift) {}

    [[nodiscard]] constexpr Rank rank() const noexcept { return Rank(static_cast<std::uint32_t>(bits_)); }
    [[nodiscard]] constexpr std::uint16_t worker() const noexcept {
        return static_cast<std::uint16_t>(bits_ >> worker_shift);
    }

    /// Whether it is the other end of a connection. Its rank is then a number that no job has.
    [[nodiscard]] constexpr bool is_connection() const noexcept { return (rank().value() >> serial_bits) == 2; }

    constexpr auto operator<=>(const Peer&) const noexcept = default;

private:
    friend class detail::PeerTable;
    friend struct std::hash<Peer>;
    static constexpr int serial_bits = 30;  // of a connection's number, whose higher bits lie above the worker
    static constexpr int worker_shift = 32;
    std::uint64_t bits_ = 0;  // one word, so that the inline send compares peers in one instruction
};

}  // namespace weft

template <>
struct std::hash<weft::Peer> {
    std::size_t operator()(weft::Peer peer) const noexcept { return std::hash<std::uint64_t>()(peer.bits_); }
};
