#pragma once

#include "transport/transport.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace weft::detail::verbs {

struct Gid {
    std::array<std::uint8_t, 16> bytes{};
    std::uint8_t type = 0;   // an `ibv_gid_type`
    std::uint8_t index = 0;  // in its own port's table
};

/// What a worker tells others of its port.
struct PortAddress {
    struct Head {
        std::uint64_t nonce = 0;
        std::uint32_t hello_pair = 0;  // the number of the queue pair that takes hellos
        std::uint16_t lid = 0;
        std::uint16_t partition = 0;
        std::uint8_t infiniband = 0;
        std::uint8_t needs_header = 0;  // a global route header, although it is on InfiniBand
        std::uint8_t mtu = 0;           // an `ibv_mtu`
        std::uint8_t reads_served = 0;  // at once, for each queue pair
        std::uint32_t unused = 0;
    };
    static constexpr std::size_t most_gids = (longest_address - sizeof(Head)) / sizeof(Gid);

    /// Throws if the bytes are not an address.
    static PortAddress decode(const Address& bytes);
    [[nodiscard]] Address encode() const;

    Head head;
    std::vector<Gid> gids;  // not empty
};

/// How to reach a peer.
struct Path {
    std::array<std::uint8_t, 16> gid{};
    std::uint32_t hello_pair = 0;
    std::uint32_t hello_key = 0;
    std::uint16_t lid = 0;
    std::uint8_t our_gid_index = 0;
    std::uint8_t mtu = 0;
    std::uint8_t reads_served = 0;
    bool global = false;
};

/// The Q_Key of a worker's hellos, without which the adapter drops a datagram. Keys with the top bit are privileged.
constexpr std::uint32_t hello_key_of(std::uint64_t nonce) noexcept {
    return static_cast<std::uint32_t>(nonce >> 33U);
}

/// Orders a RoCE port's GIDs, the most promising first, and keeps those that fit an address.
void keep_best(std::vector<Gid>& gids);

/// Both ends come to the same GIDs and MTU. Throws, giving what each has, if the ports cannot talk.
Path choose_path(const PortAddress& ours, const PortAddress& theirs);

/// "LID 7", or "RoCE v2 10.0.0.1 (index 3), ...".
std::string describe(const PortAddress& address);

}  // namespace weft::detail::verbs
