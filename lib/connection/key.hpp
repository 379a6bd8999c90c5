#pragma once

#include <weft/message.hpp>

#include <array>
#include <cstddef>
#include <string>
#include <utility>

namespace weft::detail {

using Digest = std::array<std::byte, 32>;

/// The shared secret with which clients and servers authenticate.
class Key {
public:
    /// An empty secret means no authentication.
    explicit Key(std::string secret) noexcept : secret_(std::move(secret)) {}

    /// The secret of WEFT_KEY, or if that is empty the one in the user's key file. Throws if it cannot be had or used.
    static Key given_or_users(const std::string& given);

    /// A refusal for different keys begins with these words.
    static constexpr std::string_view wrong = "wrong key: ";

    /// Adds to such a refusal where this key came from, and what to do. That is not for the other end to see.
    [[nodiscard]] std::string with_advice(std::string_view refusal) const;

    [[nodiscard]] bool empty() const noexcept { return secret_.empty(); }

    /// HMAC-SHA256. All zero if there is no key.
    [[nodiscard]] Digest sign(Bytes text) const;

    /// Compares in constant time, so that the timing reveals nothing about the right signature.
    [[nodiscard]] bool has_signed(Bytes text, const Digest& signature) const;

private:
    std::string secret_;
    std::string file_;
};

}  // namespace weft::detail
