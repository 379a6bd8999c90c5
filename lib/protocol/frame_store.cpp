#include "protocol/frame_store.hpp"

#include <algorithm>
#include <cstring>

namespace weft::detail {

FrameStore::FrameStore(std::size_t blocks) : blocks_(blocks), frames_(blocks) {
    for (Block& block : blocks_) free_blocks_.push_back(block);
    for (StoredFrame& frame : frames_) free_frames_.push_back(frame);
}

StoredFrame& FrameStore::create() {
    return free_frames_.empty() ? more_frames_.emplace_front() : free_frames_.pop_front();
}

// Freed memory goes to the front, to be used again while it is still in the cache.
void FrameStore::destroy(StoredFrame& frame) noexcept {
    while (!frame.blocks.empty()) free_blocks_.insert_after(nullptr, frame.blocks.pop_front());
    frame = {};
    free_frames_.insert_after(nullptr, frame);
}

void FrameStore::append(StoredFrame& frame, Bytes bytes) {
    while (!bytes.empty()) {
        const std::size_t used = frame.size % wire::block_size;
        if (used == 0)
            frame.blocks.push_back(free_blocks_.empty() ? more_blocks_.emplace_front() : free_blocks_.pop_front());
        const std::size_t size = std::min(bytes.size(), wire::block_size - used);
        std::memcpy(frame.blocks.back()->bytes.data() + used, bytes.data(), size);
        frame.size = static_cast<std::uint16_t>(frame.size + size);
        bytes = bytes.subspan(size);
    }
}

std::byte* FrameStore::tail(StoredFrame& frame, std::size_t size) noexcept {
    return frame.blocks.back()->bytes.data() + (frame.size - size) % wire::block_size;
}

std::span<std::byte> FrameStore::spare(StoredFrame& frame) noexcept {
    return std::span(frame.blocks.back()->bytes).subspan((frame.size - 1U) % wire::block_size + 1);
}

void FrameStore::copy(const StoredFrame& frame, std::byte* to) noexcept {
    std::size_t done = 0;
    for (const Block* block = frame.blocks.front(); block != nullptr; block = block->next) {
        const std::size_t size = std::min(wire::block_size, frame.size - done);
        std::memcpy(to + done, block->bytes.data(), size);
        done += size;
    }
}

}  // namespace weft::detail
