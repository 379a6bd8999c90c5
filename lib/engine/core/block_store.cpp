#include "engine/core/block_store.hpp"

#include <cstring>

namespace weft::detail {

// GCC expands a memcpy of at most a block into `rep movs`, which is several times slower than a call of memmove.
void BlockChain::copy_to(std::byte* destination) const noexcept {
    for_each([&](std::size_t offset, Bytes bytes) { std::memmove(destination + offset, bytes.data(), bytes.size()); });
}

std::byte* BlockChain::tail(std::size_t length) const noexcept {
    return blocks.back()->bytes.data() + (size - length) % wire::block_size;
}

std::span<std::byte> BlockChain::spare() const noexcept {
    return std::span(blocks.back()->bytes).subspan((size - 1U) % wire::block_size + 1);
}

BlockStore::BlockStore(std::size_t blocks) : blocks_(blocks), frames_(blocks) {
    for (Block& block : blocks_) free_blocks_.push_back(block);
    for (StoredFrame& frame : frames_) free_frames_.push_back(frame);
}

StoredFrame& BlockStore::create_frame() {
    return free_frames_.empty() ? more_frames_.emplace_front() : free_frames_.pop_front();
}

void BlockStore::destroy(StoredFrame& frame) noexcept {
    clear(frame);
    frame = {};
    free_frames_.insert_after(nullptr, frame);
}

void BlockStore::append(BlockChain& chain, Bytes bytes) {
    while (!bytes.empty()) {
        const std::size_t used = chain.size % wire::block_size;
        if (used == 0) {
            chain.blocks.push_back(free_blocks_.empty() ? more_blocks_.emplace_front() : free_blocks_.pop_front());
        }
        const std::size_t size = std::min(bytes.size(), wire::block_size - used);
        std::memmove(chain.blocks.back()->bytes.data() + used, bytes.data(), size);
        chain.size += static_cast<std::uint32_t>(size);
        bytes = bytes.subspan(size);
    }
}

// Freed blocks go to the front, to be used again while they are still in the cache.
void BlockStore::clear(BlockChain& chain) noexcept {
    while (!chain.blocks.empty()) free_blocks_.insert_after(nullptr, chain.blocks.pop_front());
    chain.size = 0;
}

}  // namespace weft::detail
