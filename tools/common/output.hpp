#pragma once

#include "common/text.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cstdio>

namespace tool {

using Json = nlohmann::ordered_json;

inline void print_json(const Json& object) {
    fmt::print("{}\n", object.dump(-1, ' ', false, Json::error_handler_t::replace));
    static_cast<void>(std::fflush(stdout));
}

}  // namespace tool
