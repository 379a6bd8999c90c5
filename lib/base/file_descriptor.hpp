#pragma once

#include "base/fork.hpp"
#include "base/text.hpp"

#include <sys/epoll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <string_view>
#include <utility>

namespace weft::detail {

/// Owns a descriptor, which no child of `fork` inherits.
class FileDescriptor {
public:
    /// Holds no descriptor.
    FileDescriptor() noexcept = default;
    /// Takes ownership of what the system call `call` returned, and throws if that failed.
    FileDescriptor(int descriptor, std::string_view call) : descriptor_(descriptor) {
        if (descriptor < 0) {
            const int error = errno;
            fail(Code::transport_error, call, " failed: ", describe_errno(error),
                 error == EMFILE ? ". Raise the limit on descriptors (ulimit -n)." : "");
        }
        close_on_fork(descriptor);
    }
    ~FileDescriptor() {
        if (descriptor_ < 0 || forks_ != fork_depth()) return;
        keep_on_fork(descriptor_);
        close(descriptor_);
    }
    FileDescriptor(FileDescriptor&& other) noexcept
        : descriptor_(std::exchange(other.descriptor_, -1)), forks_(other.forks_) {}
    FileDescriptor& operator=(FileDescriptor&&) = delete;

    /// -1 once it has been moved.
    [[nodiscard]] int get() const noexcept { return descriptor_; }

private:
    int descriptor_ = -1;
    unsigned forks_ = fork_depth();
};

/// Adds the descriptor to an epoll set, which reports it by `token`. Throws on failure.
inline void watch_descriptor(int epoll, int descriptor, std::uint32_t events, std::uint64_t token = 0,
                             int operation = EPOLL_CTL_ADD) {
    epoll_event event{.events = events, .data = {.u64 = token}};
    if (epoll_ctl(epoll, operation, descriptor, &event) != 0) {
        const int error = errno;
        fail(Code::transport_error, "epoll_ctl failed: ", describe_errno(error));
    }
}

}  // namespace weft::detail
