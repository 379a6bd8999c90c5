#pragma once

#include <fmt/core.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <cstdio>
#include <string>

namespace tool {

using Json = nlohmann::ordered_json;

inline void print_json(const Json& object) {
    fmt::print("{}\n", object.dump(-1, ' ', false, Json::error_handler_t::replace));
    static_cast<void>(std::fflush(stdout));
}

/// Replaces the line of progress, if standard error is a terminal.
inline void show_status(const std::string& text) noexcept {
    if (isatty(STDERR_FILENO) != 0) std::fprintf(stderr, "\r\033[K%s", text.c_str());
}

}  // namespace tool
