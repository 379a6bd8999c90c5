#pragma once

#include "base/list.hpp"
#include "engine/core/timestamps.hpp"
#include "wire/frame.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <span>
#include <vector>

namespace weft::detail {

struct Block {
    Block* next = nullptr;
    std::array<std::byte, wire::block_size> bytes{};
};

/// Bytes that are kept in a chain of blocks.
struct BlockChain {
    /// Calls `visit(offset, bytes)` for each block.
    template <class Visit>
    void for_each(Visit visit) const {
        std::size_t offset = 0;
        for (const Block* block = blocks.front(); block != nullptr; block = block->next, offset += wire::block_size) {
            visit(offset, Bytes(block->bytes).first(std::min(wire::block_size, size - offset)));
        }
    }

    void copy_to(std::byte* destination) const noexcept;

    /// Where the last `length` bytes begin. They must lie in one block, as any aligned word does.
    [[nodiscard]] std::byte* tail(std::size_t length) const noexcept;

    /// What is left of the last block. Whoever writes there raises `size`.
    [[nodiscard]] std::span<std::byte> spare() const noexcept;

    List<Block> blocks;
    std::uint32_t size = 0;
};

/// The body of a frame that waits to be sent or to be handled.
struct StoredFrame : BlockChain {
    void leave_unhandled(std::size_t bytes) noexcept { handled = size - static_cast<std::uint32_t>(bytes); }

    std::uint32_t handled = 0;  // bytes at the front that need no more work
    bool awaited = false;       // see wire::ControlFlags
    bool timed = false;         // its send asked for timestamps, so no other record may join it
    std::uint64_t sequence = 0;
    ArrivalTime arrived;
    StoredFrame* next = nullptr;
};

using FrameQueue = List<StoredFrame>;

/// Keeps frames and unexpected messages in equal blocks, so that each costs what its credit says and nothing fragments.
/// It starts with the blocks that are set aside for frames, grows when those run out, and reuses all that it has.
class BlockStore {
public:
    /// The most memory that one block of a frame takes.
    static constexpr std::size_t footprint = sizeof(Block) + sizeof(StoredFrame);

    explicit BlockStore(std::size_t blocks);

    StoredFrame& create_frame();
    void destroy(StoredFrame& frame) noexcept;

    void append(BlockChain& chain, Bytes bytes);
    void clear(BlockChain& chain) noexcept;

private:
    std::vector<Block> blocks_;
    std::vector<StoredFrame> frames_;
    std::forward_list<Block> more_blocks_;
    std::forward_list<StoredFrame> more_frames_;
    List<Block> free_blocks_;
    List<StoredFrame> free_frames_;
};

}  // namespace weft::detail
