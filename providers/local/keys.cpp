#include "local/keys.hpp"

#include "base/text.hpp"

#include <sys/uio.h>

#include <cerrno>
#include <chrono>
#include <ctime>
#include <thread>

namespace weft::detail::local {
namespace {

using namespace std::chrono_literals;

std::size_t index_in_table(std::uint64_t key) noexcept {
    return key % most_keys;
}

}  // namespace

class Keys::Exposure final : public Registration {
public:
    Exposure(Keys& keys, Entry& entry) noexcept : keys_(keys), entry_(entry) {
        remote = {reinterpret_cast<std::uintptr_t>(entry.memory.data()), {entry.id}};
    }
    ~Exposure() override {
        keys_.revoke(entry_);
        keys_.entries_.destroy(entry_);
    }
    Exposure(const Exposure&) = delete;
    Exposure& operator=(const Exposure&) = delete;

private:
    Keys& keys_;
    Entry& entry_;
};

std::unique_ptr<Registration> Keys::expose(LocalPeer& local_peer, Bytes memory) {
    if (entries_.size() == most_keys) return nullptr;
    Entry& entry = entries_.create(Entry{.local_peer = &local_peer, .memory = memory});
    // The pool's indices may pass the size of the table, so two live keys can map to one entry.
    std::atomic<std::uint64_t>& published = local_peers_.own().keys()[index_in_table(entry.id)];
    if (published.load(std::memory_order_relaxed) != 0) {
        entries_.destroy(entry);
        return nullptr;
    }
    published.store(entry.id, std::memory_order_release);
    return std::make_unique<Exposure>(*this, entry);
}

std::byte* Keys::find(const LocalPeer& local_peer, RemoteMemory memory, std::size_t size) noexcept {
    const Entry* const entry = entries_.find(memory.keys[0]);
    if (entry == nullptr || entry->local_peer != &local_peer) return nullptr;
    const std::uint64_t offset = memory.address - reinterpret_cast<std::uintptr_t>(entry->memory.data());
    if (offset > entry->memory.size() || size > entry->memory.size() - offset) return nullptr;
    return const_cast<std::byte*>(entry->memory.data()) + offset;  // the kernel has no const iovec
}

void Keys::revoke(const Entry& entry) noexcept {
    Ring& ring = entry.local_peer->in;
    if (local_peers_.own().keys()[index_in_table(entry.id)].exchange(0) == 0) return;
    if (ring.window_key.load() != entry.id) [[likely]] {
        return;
    }
    std::atomic_ref(ring.window.iov_len).store(0);
    // The peer copies one slice at a time, which takes microseconds. A stopped or dead process is not inside the
    // kernel's copy, so it need not be waited for.
    const Segment& theirs = local_peers_.node().process_at(entry.local_peer->local_index).segment;
    while (ring.window_key.load() == entry.id && theirs.owner_is_busy() && !local_peers_.has_left(*entry.local_peer)) {
        std::this_thread::yield();
    }
}

void Keys::revoke_all() noexcept {
    entries_.for_each([&](const Entry& entry) { revoke(entry); });
}

// The pid of a killed process is eventually reused, and the new process must not be written to.
bool Keys::is_same_process(LocalPeer& local_peer) const noexcept {
    timespec coarse{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &coarse);
    const Time now = std::chrono::seconds(coarse.tv_sec) + std::chrono::nanoseconds(coarse.tv_nsec);
    if (now - local_peer.identity_checked < 10ms) return true;
    if (local_peers_.node().process_at(local_peer.local_index).segment.probe_owner() != 0) return false;
    local_peer.identity_checked = now;
    return true;
}

Status Keys::copy(LocalPeer& local_peer, Direction direction, std::span<std::byte> here, RemoteMemory there) const {
    if (local_peer.gone || !is_same_process(local_peer)) return LocalPeers::exit_status(local_peer);
    const pid_t process = local_peers_.node().process_at(local_peer.local_index).segment.handle().process;
    Ring& ring = local_peer.out;
    while (!here.empty()) {
        const iovec near{here.data(), here.size()};
        ring.window.iov_base = reinterpret_cast<void*>(there.address);  // NOLINT(performance-no-int-to-ptr)
        std::atomic_ref(ring.window.iov_len).store(here.size(), std::memory_order_relaxed);
        ring.window_key.store(there.keys[0]);
        const bool valid =
            there.keys[0] != 0 && local_peer.area.keys()[index_in_table(there.keys[0])].load() == there.keys[0];
        const auto call = direction == Direction::read ? process_vm_readv : process_vm_writev;
        const ssize_t copied = valid ? call(process, &near, 1, &ring.window, 1, 0) : 0;
        const int error = errno;
        ring.window_key.store(0, std::memory_order_release);

        if (!valid) return failure(Code::cancelled, "it took back memory that was being copied");
        if (copied < 0) {
            if (error == ESRCH) return LocalPeers::exit_status(local_peer);
            return failure(Code::transport_error, "a copy between the processes failed: ", describe_errno(error));
        }
        here = here.subspan(static_cast<std::size_t>(copied));
        there.address += static_cast<std::size_t>(copied);
    }
    return {};
}

}  // namespace weft::detail::local
