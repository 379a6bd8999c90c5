#pragma once

#include <weft/detail/export.hpp>

#include <chrono>
#include <cstddef>
#include <string_view>

// For weft's tools, whose flags are read as the settings are: "64k", "64 KiB", "2.5s", "10 us".
namespace weft::detail {

/// These throw `Error` for anything else.
WEFT_API std::size_t parse_size(std::string_view text);
WEFT_API std::chrono::nanoseconds parse_duration(std::string_view text);

}  // namespace weft::detail
