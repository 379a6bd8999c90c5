#pragma once

#include "base/file_descriptor.hpp"
#include "local/segment.hpp"
#include "transport/transport.hpp"

#include <memory>

namespace weft::detail::local {

/// The memory that a worker allocates for its program, in one memfd that the ranks of its node can map. The file only
/// grows, and freeing leaves a hole. So a peer that has kept a mapping for too long never sees a later allocation.
class Heap {
public:
    /// Throws if there is no memory. If only sharing it fails, the result has no handle.
    Allocation allocate(std::size_t size);

    /// Peers may not have heard of this yet, and must not read zeros. So what is freed later stays in the file, for as
    /// long as any process maps a part of that.
    void close() noexcept { file_.reset(); }

    /// Null if the allocation cannot be mapped.
    static std::shared_ptr<std::byte> map(const SegmentHandle& owner, const MemoryHandle& handle, std::size_t size,
                                          bool is_writable);

private:
    bool grow(std::size_t size);

    std::shared_ptr<FileDescriptor> file_;
    std::uint64_t inode_ = 0;
    std::size_t size_ = 0;
};

}  // namespace weft::detail::local
