#include "base/pages.hpp"

#include "base/quantity.hpp"
#include "base/text.hpp"

#include <sys/mman.h>

#include <cerrno>

namespace weft::detail {

Pages::Pages(std::size_t size, bool is_resident) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (is_resident ? MAP_POPULATE : 0);
    void* const memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory == MAP_FAILED) {  // NOLINT(performance-no-int-to-ptr)
        const int error = errno;
        fail(Code::transport_error, "cannot map ", format_size(size), " for buffers: ", describe_errno(error),
             ". Lower WEFT_MEMORY, or raise the limit on memory.");
    }
    bytes_ = {static_cast<std::byte*>(memory), size};
}

Pages::~Pages() {
    munmap(bytes_.data(), bytes_.size());
}

std::shared_ptr<std::byte> allocate_pages(std::size_t size) {
    void* const memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {  // NOLINT(performance-no-int-to-ptr)
        const int error = errno;
        fail(Code::transport_error, "cannot allocate ", format_size(size), ": ", describe_errno(error));
    }
    return {static_cast<std::byte*>(memory), [size](std::byte* start) { munmap(start, size); }};
}

}  // namespace weft::detail
