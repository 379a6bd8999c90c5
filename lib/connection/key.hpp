#pragma once

#include <weft/message.hpp>

#include <array>
#include <cstddef>
#include <string>

namespace weft::detail {

using Digest = std::array<std::byte, 32>;

/// The `key` setting.
class Key {
public:
    /// Throws if there is a key and this build cannot use it.
    explicit Key(std::string secret);

    [[nodiscard]] bool empty() const noexcept { return secret_.empty(); }

    /// HMAC-SHA256. All zero if there is no key.
    [[nodiscard]] Digest sign(Bytes text) const;

    /// Takes the same time wherever the signature is wrong.
    [[nodiscard]] bool has_signed(Bytes text, const Digest& signature) const;

private:
    std::string secret_;
};

}  // namespace weft::detail
