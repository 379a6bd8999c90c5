#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <string_view>
#include <utility>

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

/// `fmt::join` draws a false warning from GCC 12.
template <class Texts>
std::string joined(const Texts& texts, std::string_view between) {
    std::string result;
    for (bool is_first = true; const auto& text : texts) {
        if (!std::exchange(is_first, false)) result += between;
        result += text;
    }
    return result;
}

/// Replaces the line of progress, if standard error is a terminal.
inline void show_status(const std::string& text) noexcept {
    if (isatty(STDERR_FILENO) != 0) std::fprintf(stderr, "\r\033[K%s", text.c_str());
}

}  // namespace tool
