#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

// Values as people type them: any letter case, with white space around them and before the unit.
namespace weft::detail {

inline constexpr std::size_t kibibyte = 1024;
inline constexpr std::size_t mebibyte = 1024 * kibibyte;
inline constexpr std::size_t gibibyte = 1024 * mebibyte;

/// k, KB and KiB all mean 1024.
std::optional<std::size_t> read_size(std::string_view text);
/// A bare number is seconds.
std::optional<std::chrono::nanoseconds> read_duration(std::string_view text);
std::optional<bool> read_switch(std::string_view text);

std::string format_size(std::size_t bytes);
std::string format_duration(std::chrono::nanoseconds duration);

}  // namespace weft::detail
