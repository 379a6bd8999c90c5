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

/// The same for processes that can open each other's segments: those of one user and one set of process ids.
std::string sharing_identity();

/// What a process tells its neighbours at start-up.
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

/// A process's shared memory, as mapped here. It has no name, so nothing outlives the processes that map it.
class Segment {
public:
    /// Both throw, naming the cause.
    explicit Segment(const Layout& layout);
    explicit Segment(const SegmentHandle& handle);

    [[nodiscard]] const SegmentHandle& handle() const noexcept { return handle_; }
    [[nodiscard]] Area area(std::uint32_t worker) const noexcept { return {memory_.get(), handle_.layout, worker}; }

    /// Once the neighbours have it, nobody else needs a way in.
    void seal() noexcept { file_.reset(); }

    /// Reads the nonce from the owner's own memory, and returns 0 or the error. That shows that the system lets this
    /// process copy from that one, and that its id has not passed to another.
    [[nodiscard]] int probe_owner() const noexcept;

    /// Whether a thread of the owner's can run, or is in the middle of a system call that a signal does not interrupt.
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
