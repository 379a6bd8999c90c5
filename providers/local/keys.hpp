#pragma once

#include "base/pool.hpp"
#include "local/neighbours.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>

namespace weft::detail::local {

enum class Direction : std::uint8_t { read, write };

/// Lets a neighbour copy to and from this worker's memory, and takes that back without its help.
///
/// A copier names the far memory and its key in its lane's window, checks that the key is still in the owner's table,
/// and gives the kernel that very window. An owner takes a key out of its table, and then empties a window that has it.
/// So a copier that was stopped after its check copies nothing when it goes on, and one that is already in the kernel,
/// where nothing stops, is waited for.
class Keys {
public:
    explicit Keys(Neighbours& neighbours) noexcept : neighbours_(neighbours) {}

    /// For that neighbour alone. Null if the table is full.
    std::unique_ptr<Registration> expose(Neighbour& neighbour, Bytes memory);

    /// Null unless the key is that neighbour's, and covers the bytes.
    [[nodiscard]] std::byte* find(const Neighbour& neighbour, RemoteMemory memory, std::size_t size) noexcept;

    /// One copy, by the kernel, between this process and memory that the neighbour has exposed.
    Status copy(Neighbour& neighbour, Direction direction, std::span<std::byte> here, RemoteMemory there) const;

    void revoke_all() noexcept;

private:
    struct Entry {
        std::uint64_t id = 0;
        Neighbour* neighbour = nullptr;
        Bytes memory;
    };
    class Exposure;

    void revoke(const Entry& entry) noexcept;
    [[nodiscard]] bool is_same_process(Neighbour& neighbour) const noexcept;

    Neighbours& neighbours_;
    Pool<Entry> entries_;
};

}  // namespace weft::detail::local
