#pragma once

#include "base/file_descriptor.hpp"

#include <cstdint>

namespace weft::detail::local {

/// Wakes a sleeping worker. It is a Unix datagram socket with an abstract name, so a worker needs one file descriptor
/// however many local peers it has, and the name vanishes when the worker does. The datagrams' contents mean nothing.
class Doorbell {
public:
    struct Name {
        std::uint64_t nonce = 0;
        std::uint32_t worker = 0;
    };

    /// Throws if the socket cannot be opened or bound.
    explicit Doorbell(Name name);

    [[nodiscard]] int descriptor() const noexcept { return socket_.get(); }

    void ring(Name other) const noexcept;
    void ring_own() const noexcept { ring(name_); }

    /// Discards pending datagrams, and returns true if there were any.
    [[nodiscard]] bool drain() const noexcept;

    /// Whether that worker's socket has been closed. If the probe itself fails, the answer is false.
    [[nodiscard]] static bool is_gone(Name other) noexcept;

private:
    Name name_;
    FileDescriptor socket_;
};

}  // namespace weft::detail::local
