#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <span>
#include <system_error>
#include <utility>

namespace tool {

/// Throws if a system call returned -1.
template <class Result>
Result checked(Result result, const char* what) {
    if (result < 0) throw std::system_error(errno, std::generic_category(), what);
    return result;
}

/// Writes every byte to a blocking descriptor, or throws.
inline void write_all(int descriptor, std::span<const std::byte> bytes, const char* what) {
    while (!bytes.empty()) {
        const ssize_t written = write(descriptor, bytes.data(), bytes.size());
        if (written < 0 && errno == EINTR) continue;
        bytes = bytes.subspan(static_cast<std::size_t>(checked(written, what)));
    }
}

class Descriptor {
public:
    Descriptor() noexcept = default;
    explicit Descriptor(int descriptor) noexcept : descriptor_(descriptor) {}
    Descriptor(Descriptor&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
    Descriptor& operator=(Descriptor&& other) noexcept {
        std::swap(descriptor_, other.descriptor_);
        return *this;
    }
    ~Descriptor() { close(); }

    [[nodiscard]] int get() const noexcept { return descriptor_; }
    [[nodiscard]] bool open() const noexcept { return descriptor_ >= 0; }
    [[nodiscard]] int release() noexcept { return std::exchange(descriptor_, -1); }

    void close() noexcept {
        if (open()) ::close(std::exchange(descriptor_, -1));
    }

private:
    int descriptor_ = -1;
};

struct Pipe {
    Pipe() {
        std::array<int, 2> ends{};
        checked(pipe2(ends.data(), O_CLOEXEC), "cannot make a pipe (is ulimit -n too low?)");
        reader = Descriptor(ends[0]);
        writer = Descriptor(ends[1]);
    }

    Descriptor reader;
    Descriptor writer;
};

/// The two ends of a connection between a process and its child.
struct SocketPair {
    explicit SocketPair(int type) {
        std::array<int, 2> ends{};
        checked(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()),
                "cannot make a socket pair (is ulimit -n too low?)");
        own = Descriptor(ends[0]);
        child = Descriptor(ends[1]);
    }

    Descriptor own;
    Descriptor child;
};

}  // namespace tool
