#pragma once

#include "base/list.hpp"
#include "protocol/arrival_time.hpp"
#include "wire/frame.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <limits>
#include <span>
#include <vector>

namespace weft::detail {

struct Block {
    Block* next = nullptr;
    std::array<std::byte, wire::block_size> bytes{};
};

/// The body of a frame that waits, to be sent or to be handled.
struct StoredFrame {
    List<Block> blocks;
    std::uint64_t sequence = 0;
    ArrivalTime arrived;
    std::uint16_t size = 0;
    std::uint16_t handled = 0;  // bytes at the front that are done with
    bool awaited = false;       // see SendFrame
    bool timed = false;         // so nothing more may join it
    StoredFrame* next = nullptr;

    void leave_unhandled(std::size_t bytes) noexcept { handled = static_cast<std::uint16_t>(size - bytes); }
};
static_assert(wire::largest_frame_limit <= std::numeric_limits<std::uint16_t>::max());

using FrameQueue = List<StoredFrame>;

/// Keeps frames as chains of equal blocks, so that a frame costs what its credit says and nothing fragments. It grows
/// past its first size only by the block that each peer has of its own, and by control records.
class FrameStore {
public:
    static constexpr std::size_t block_footprint = sizeof(Block) + sizeof(StoredFrame);

    explicit FrameStore(std::size_t blocks);

    StoredFrame& create();
    void destroy(StoredFrame& frame) noexcept;

    void append(StoredFrame& frame, Bytes bytes);

    /// Where the last `size` bytes begin. They must lie in one block, as any aligned word does.
    static std::byte* tail(StoredFrame& frame, std::size_t size) noexcept;

    /// What is left of the last block. Whoever writes there raises the frame's size.
    static std::span<std::byte> spare(StoredFrame& frame) noexcept;

    static void copy(const StoredFrame& frame, std::byte* to) noexcept;

private:
    std::vector<Block> blocks_;
    std::vector<StoredFrame> frames_;
    std::forward_list<Block> more_blocks_;
    std::forward_list<StoredFrame> more_frames_;
    List<Block> free_blocks_;
    List<StoredFrame> free_frames_;
};

}  // namespace weft::detail
