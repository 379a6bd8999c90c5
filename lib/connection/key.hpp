#pragma once

#include <weft/message.hpp>

#include <array>
#include <cstddef>
#include <string>

namespace weft::detail {

using Digest = std::array<std::byte, 32>;

/// The shared secret of WEFT_KEY, with which clients and servers authenticate.
class Key {
public:
    /// Throws if the secret is not empty and weft was built without OpenSSL.
    explicit Key(std::string secret);

    [[nodiscard]] bool empty() const noexcept { return secret_.empty(); }

    /// HMAC-SHA256. All zero if there is no key.
    [[nodiscard]] Digest sign(Bytes text) const;

    /// Compares in constant time, so that the timing reveals nothing about the right signature.
    [[nodiscard]] bool has_signed(Bytes text, const Digest& signature) const;

private:
    std::string secret_;
};

}  // namespace weft::detail
