#pragma once

#include "base/text.hpp"

#include <sys/epoll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <string_view>
#include <utility>

namespace weft::detail {

class FileDescriptor {
public:
    /// None.
    FileDescriptor() noexcept = default;
    /// Takes what `call` returned, and throws if it failed.
    FileDescriptor(int descriptor, std::string_view call) : descriptor_(descriptor) {
        if (descriptor < 0) {
            const int error = errno;
            fail(Code::transport_error, call, " failed: ", describe_errno(error),
                 error == EMFILE ? ". Raise the limit on descriptors (ulimit -n)." : "");
        }
    }
    ~FileDescriptor() {
        if (descriptor_ >= 0) close(descriptor_);
    }
    FileDescriptor(FileDescriptor&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
    FileDescriptor& operator=(FileDescriptor&&) = delete;

    /// -1 once it has been moved.
    [[nodiscard]] int get() const noexcept { return descriptor_; }

private:
    int descriptor_ = -1;
};

/// Has an epoll set report the descriptor by `token`. Throws.
inline void watch_descriptor(int epoll, int descriptor, std::uint32_t events, std::uint64_t token = 0,
                             int operation = EPOLL_CTL_ADD) {
    epoll_event event{.events = events, .data = {.u64 = token}};
    if (epoll_ctl(epoll, operation, descriptor, &event) != 0) {
        const int error = errno;
        fail(Code::transport_error, "epoll_ctl failed: ", describe_errno(error));
    }
}

}  // namespace weft::detail
