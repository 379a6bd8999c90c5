#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace tool {

/// Escapes control characters, so that text from a user or a peer cannot forge a line or steer a terminal.
inline std::string printable(std::string_view text) {
    std::string result;
    for (const char character : text) {
        const auto byte = static_cast<unsigned char>(character);
        result += byte < 0x20 || byte == 0x7f ? fmt::format("\\x{:02x}", byte) : std::string(1, character);
    }
    return result;
}

}  // namespace tool
