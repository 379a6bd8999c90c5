#include "local/heap.hpp"

#include "base/fork.hpp"
#include "base/pages.hpp"
#include "base/text.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

namespace weft::detail::local {

bool Heap::grow(std::size_t size) {
    rlimit limit{};
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size_ + size) return false;  // it would raise SIGXFSZ
    if (!file_) {
        const int descriptor = memfd_create("weft-heap", MFD_CLOEXEC);
        if (descriptor < 0) return false;
        file_ = std::make_shared<FileDescriptor>(descriptor, "memfd_create");
        struct stat status{};
        if (fchmod(descriptor, S_IRUSR | S_IWUSR) == 0 && fstat(descriptor, &status) == 0) inode_ = status.st_ino;
    }
    if (inode_ == 0 || ftruncate(file_->get(), static_cast<off_t>(size_ + size)) != 0) return false;
    size_ += size;
    return true;
}

Allocation Heap::allocate(std::size_t size) {
    // A memfd takes any size, and the process is killed later. The kernel does refuse too much private memory.
    std::shared_ptr<std::byte> fallback = allocate_pages(size);
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t offset = size_;
    if (!grow((size + page - 1) / page * page)) return {fallback};

    fallback.reset();
    const int descriptor = file_->get();
    void* const memory =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, static_cast<off_t>(offset));
    if (memory == MAP_FAILED) return {allocate_pages(size)};  // NOLINT(performance-no-int-to-ptr)
    const auto free = [size, forks = fork_depth(), file = std::weak_ptr(file_)](std::byte* start) {
        if (forks == fork_depth() && !file.expired())
            madvise(start, size, MADV_REMOVE);  // a child must leave its parent's data
        munmap(start, size);
    };
    return {{static_cast<std::byte*>(memory), free}, {inode_, static_cast<std::uint64_t>(descriptor), offset}};
}

std::shared_ptr<std::byte> Heap::map(const SegmentHandle& owner, const MemoryHandle& handle, std::size_t size,
                                     bool is_writable) {
    const auto [inode, their_descriptor, offset] = handle;
    const std::string path = concat("/proc/", owner.process_in_proc, "/fd/", their_descriptor);
    // Check the file's identity before opening it, because opening some other file could block or have side effects.
    struct stat status{};
    if (inode == 0 || stat(path.c_str(), &status) != 0 || status.st_dev != owner.device || status.st_ino != inode ||
        std::cmp_greater(offset + size, status.st_size)) {
        return nullptr;
    }
    const int descriptor = open(path.c_str(), (is_writable ? O_RDWR : O_RDONLY) | O_CLOEXEC);
    if (descriptor < 0) return nullptr;
    const int protection = PROT_READ | (is_writable ? PROT_WRITE : 0);
    void* const memory = mmap(nullptr, size, protection, MAP_SHARED, descriptor, static_cast<off_t>(offset));
    ::close(descriptor);
    if (memory == MAP_FAILED) return nullptr;  // NOLINT(performance-no-int-to-ptr)
    madvise(memory, size, MADV_DONTDUMP);
    return {static_cast<std::byte*>(memory), [size](std::byte* start) { munmap(start, size); }};
}

}  // namespace weft::detail::local
