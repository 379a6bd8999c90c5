#pragma once

#include "base/text.hpp"

#include <unistd.h>

#include <cerrno>
#include <string_view>

namespace weft::detail {

class FileDescriptor {
public:
    /// Takes what `call` returned, and throws if it failed.
    FileDescriptor(int descriptor, std::string_view call) : descriptor_(descriptor) {
        if (descriptor < 0) {
            const int error = errno;
            fail(Code::transport_error, call, " failed: ", describe_errno(error),
                 error == EMFILE ? ". Raise the limit on descriptors (ulimit -n)." : "");
        }
    }
    ~FileDescriptor() { close(descriptor_); }
    FileDescriptor(const FileDescriptor&) = delete;
    FileDescriptor& operator=(const FileDescriptor&) = delete;

    [[nodiscard]] int get() const noexcept { return descriptor_; }

private:
    int descriptor_;
};

}  // namespace weft::detail
