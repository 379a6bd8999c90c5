#pragma once

#include <fmt/core.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <cstdio>
#include <string_view>

namespace tool {

using Json = nlohmann::ordered_json;

inline void print_json(const Json& object) {
    fmt::print("{}\n", object.dump(-1, ' ', false, Json::error_handler_t::replace));
    static_cast<void>(std::fflush(stdout));
}

/// Replaces the line of progress, if standard error is a terminal.
inline void show_status(std::string_view text) {
    if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\033[K{}", text);
}

}  // namespace tool
