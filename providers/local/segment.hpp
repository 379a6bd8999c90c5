#pragma once

#include "base/file_descriptor.hpp"
#include "local/layout.hpp"

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace weft::detail::local {

/// A string that is equal for processes that can open each other's segments: those of one user, in the same pid and
/// user namespaces.
std::string sharing_identity();

/// What a process tells the others on its node at start-up, so that they can map its segment.
struct SegmentHandle {
    Layout layout;
    std::uint64_t nonce = 0;    // random, and no secret
    std::uint64_t address = 0;  // of the segment, in its owner
    std::uint64_t device = 0;
    std::uint64_t inode = 0;
    std::int32_t process = 0;
    std::int32_t process_in_proc = 0;  // /proc may belong to an outer namespace
    std::int32_t descriptor = 0;
    std::int32_t unused = 0;
};

/// One process's shared memory, as mapped here. It is a memfd with no name, so it cannot outlive the processes that map
/// it.
class Segment {
public:
    /// The first creates a segment, and the second maps another process's. Both throw, naming the cause.
    explicit Segment(const Layout& layout);
    explicit Segment(const SegmentHandle& handle);

    [[nodiscard]] const SegmentHandle& handle() const noexcept { return handle_; }
    [[nodiscard]] Area area(std::uint32_t worker) const noexcept { return {memory_.get(), handle_.layout, worker}; }

    /// Closes the memfd once the node's ranks have mapped it, so that no other process can open it through /proc.
    void seal() noexcept { file_.reset(); }

    /// Reads the nonce from the owner's address space, and returns 0 or an errno. Success shows that the system lets
    /// this process copy from that one, and that its pid has not been reused.
    [[nodiscard]] int probe_owner() const noexcept;

    /// Whether any thread of the owner is runnable or in an uninterruptible system call.
    [[nodiscard]] bool owner_is_busy() const noexcept;

private:
    struct Unmap {
        void operator()(std::byte* memory) const noexcept;
        std::size_t size;
    };

    void map(int descriptor);

    SegmentHandle handle_;
    std::optional<FileDescriptor> file_;
    std::unique_ptr<std::byte, Unmap> memory_;
};

}  // namespace weft::detail::local
