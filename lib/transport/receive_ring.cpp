#include "transport/receive_ring.hpp"

#include "base/scope_exit.hpp"
#include "base/text.hpp"

#include <weft/detail/cursor.hpp>

#include <algorithm>
#include <atomic>

namespace weft::detail {
namespace {

// One buffer is being filled and one stands ready, so that control frames never wait for a lease.
constexpr std::size_t never_pinned = 2;

}  // namespace

struct ReceiveRing::Storage {
    Storage(std::size_t count, std::size_t size, bool is_resident) : pages(count * size, is_resident), pins(count) {}

    Pages pages;
    std::vector<std::atomic<std::uint32_t>> pins;
};

ReceiveRing::ReceiveRing(const TransportOptions& options, Traits traits)
    : traits_(std::move(traits)), frame_limit_(options.frame_limit) {
    const std::size_t size = traits_.multi_receive ? options.buffer_size : options.frame_limit;
    const std::size_t count = std::min(options.buffer_count * options.buffer_size / size, traits_.max_posted);
    storage_ = std::make_shared<Storage>(count, size, !options.opens_on_demand);
    buffers_ = std::vector<Buffer>(count);
    for (std::uint32_t index = 0; index < count; ++index) {
        buffers_[index].memory = memory().subspan(index * size, size);
        buffers_[index].index = index;
        ready_.push_back(buffers_[index]);
    }
}

std::span<std::byte> ReceiveRing::memory() const noexcept {
    return storage_->pages.bytes();
}

ReceiveRing::Buffer* ReceiveRing::find(void* context) noexcept {
    const auto offset = reinterpret_cast<std::uintptr_t>(context) - reinterpret_cast<std::uintptr_t>(buffers_.data());
    if (offset < buffers_.size() * sizeof(Buffer)) return &buffers_[offset / sizeof(Buffer)];
    for (Replacement& replacement : replacements_) {
        if (context == &replacement.buffer) return &replacement.buffer;
    }
    return nullptr;
}

void ReceiveRing::deliver(Buffer& buffer, const void* at, std::size_t size, std::optional<std::uint32_t> cq_data,
                          TransportEvents& listener, std::optional<Time> time) {
    const std::size_t offset = traits_.multi_receive ? reinterpret_cast<std::uintptr_t>(at) -
                                                           reinterpret_cast<std::uintptr_t>(buffer.memory.data())
                                                     : 0;
    if (offset > buffer.memory.size() || size > buffer.memory.size() - offset) [[unlikely]] {
        listener.on_error(failure(Code::transport_error, "the provider put a frame outside its receive buffer"));
        damage(buffer);
        return;
    }
    const Bytes bytes = buffer.memory.subspan(offset, size);
    ++buffer.readers;
    if (const ScopeExit end([&] { --buffer.readers; }); offset == padded(offset)) [[likely]] {
        listener.on_frame({bytes, cq_data, buffer.index, time});
    } else {
        // A stray frame of odd length has misaligned the rest of this buffer. The later frames are valid, so copy them.
        const std::vector<std::byte> aligned(bytes.begin(), bytes.end());
        listener.on_frame({aligned, cq_data, no_buffer, time});
    }
    buffer.completed += size;
    buffer.extent = std::max(buffer.extent, offset + size);
    if (!traits_.multi_receive) buffer.released = true;
    recycle_if_spent(buffer);
}

void ReceiveRing::damage(Buffer& buffer) {
    if (!traits_.multi_receive) {
        release(buffer);
        return;
    }
    // Where frames can complete after the release, nothing would tell when this buffer is safe to use again.
    if (std::exchange(buffer.damaged, true) || traits_.release_comes_last) return;
    replace();
    if (buffer.released) retired_.push_back(&buffer);
}

// Clients that die in the middle of a frame must not take ever more memory. A frame that was still arriving when its
// buffer was retired has long ended by the time that so many more have been.
void ReceiveRing::replace() {
    constexpr std::size_t most_retired = 16;
    if (retired_.size() >= most_retired && !retired_.front()->pinned && retired_.front()->readers == 0) {
        reuse(*retired_.front());
        retired_.pop_front();
        return;
    }
    Replacement& fresh = replacements_.emplace_back(buffers_[0].memory.size());
    if (traits_.register_memory) fresh.registration = traits_.register_memory(fresh.pages.bytes());
    fresh.buffer.memory = fresh.pages.bytes();
    fresh.buffer.index = no_buffer;
    fresh.buffer.descriptor = fresh.registration ? fresh.registration->descriptor : nullptr;
    ready_.push_back(fresh.buffer);
}

void ReceiveRing::release(Buffer& buffer) {
    if (buffer.damaged && !buffer.released && !traits_.release_comes_last) retired_.push_back(&buffer);
    buffer.released = true;
    recycle_if_spent(buffer);
}

void ReceiveRing::recycle_if_spent(Buffer& buffer) {
    if (!buffer.released || buffer.pinned || buffer.readers != 0) return;
    if (traits_.multi_receive) {
        const bool whole = !buffer.damaged && buffer.completed == buffer.extent &&
                           buffer.memory.size() - buffer.extent <= frame_limit_;
        if (!whole && !traits_.release_comes_last) return;
    }
    reuse(buffer);
}

void ReceiveRing::reuse(Buffer& buffer) noexcept {
    buffer.completed = buffer.extent = 0;
    buffer.released = buffer.damaged = false;
    ready_.push_back(buffer);
    ++cycled_;
}

std::shared_ptr<const void> ReceiveRing::pin(std::uint32_t index) {
    if (index >= buffers_.size()) return nullptr;
    Buffer& buffer = buffers_[index];
    if (std::shared_ptr<const void> existing = buffer.pin.lock()) return existing;
    if (!buffer.pinned) {
        if (pinned_ + never_pinned >= buffers_.size()) return nullptr;
        buffer.pinned = true;
        ++pinned_;
    }
    storage_->pins[index].fetch_add(1, std::memory_order_relaxed);
    std::shared_ptr<const void> pin(buffer.memory.data(), [storage = storage_, index](const void* /*memory*/) {
        storage->pins[index].fetch_sub(1, std::memory_order_release);
    });
    buffer.pin = pin;
    return pin;
}

void ReceiveRing::collect_unpinned() {
    for (Buffer& buffer : buffers_) {
        if (!buffer.pinned || storage_->pins[buffer.index].load(std::memory_order_acquire) != 0) continue;
        buffer.pinned = false;
        --pinned_;
        recycle_if_spent(buffer);
    }
}

}  // namespace weft::detail
