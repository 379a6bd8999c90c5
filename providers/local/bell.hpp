#pragma once

#include "base/file_descriptor.hpp"

#include <cstdint>

namespace weft::detail::local {

/// Wakes a worker that sleeps. It is a datagram socket with an abstract name, so a worker needs one descriptor however
/// many neighbours it has, and the name goes when the worker does. What the datagrams say means nothing.
class Bell {
public:
    struct Name {
        std::uint64_t nonce = 0;
        std::uint32_t worker = 0;
    };

    /// Throws.
    explicit Bell(Name name);

    [[nodiscard]] int descriptor() const noexcept { return socket_.get(); }

    void ring(Name other) const noexcept;
    void ring_own() const noexcept { ring(name_); }

    /// True if it had been rung.
    [[nodiscard]] bool silence() const noexcept;

    /// True only on evidence.
    [[nodiscard]] static bool is_gone(Name other) noexcept;

private:
    Name name_;
    FileDescriptor socket_;
};

}  // namespace weft::detail::local
