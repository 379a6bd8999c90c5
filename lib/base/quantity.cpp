#include "base/quantity.hpp"

#include "base/text.hpp"

#include <weft/detail/quantity.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <span>

namespace weft::detail {
namespace {

struct Unit {
    std::string_view label;
    std::string_view spellings;
    std::uint64_t scale;
};

constexpr std::uint64_t second = 1'000'000'000;

constexpr std::array size_units{
    Unit{"TiB", "t tb tib", 1024 * gibibyte}, Unit{"GiB", "g gb gib", gibibyte}, Unit{"MiB", "m mb mib", mebibyte},
    Unit{"KiB", "k kb kib", kibibyte},        Unit{"B", "b byte bytes", 1},
};

constexpr std::array time_units{
    Unit{"h", "h hr hour hours", 3600 * second},    Unit{"min", "m min mins minute minutes", 60 * second},
    Unit{"s", "s sec secs second seconds", second}, Unit{"ms", "ms msec", 1'000'000},
    Unit{"us", "us usec \u00b5s \u03bcs", 1000},    Unit{"ns", "ns nsec", 1},
};

std::optional<std::uint64_t> scale_of(const std::string& name, std::span<const Unit> units) {
    for (const Unit& unit : units) {
        const std::vector<std::string> spellings = split(unit.spellings, ' ');
        if (std::find(spellings.begin(), spellings.end(), name) != spellings.end()) return unit.scale;
    }
    return std::nullopt;
}

// Exact up to 2^53, which is 8 PiB or 104 days. Anything larger is refused.
std::optional<double> read_scaled(std::string_view text, std::span<const Unit> units, std::uint64_t bare_scale) {
    constexpr double largest = 0x1p53;
    text = trim(text);
    if (text.starts_with('+')) text.remove_prefix(1);
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || !(number >= 0)) return std::nullopt;
    const std::string unit = lowercase(trim(text.substr(static_cast<std::size_t>(end - text.data()))));
    const std::optional<std::uint64_t> scale = unit.empty() ? bare_scale : scale_of(unit, units);
    if (!scale) return std::nullopt;
    const double value = number * static_cast<double>(*scale);
    // A fraction of a byte is a typing error, such as "1.024" for 1,024. A fraction of a larger unit is intended.
    if (value > largest || (*scale == 1 && value != std::floor(value))) return std::nullopt;
    return std::round(value);
}

std::string format_scaled(std::uint64_t value, std::span<const Unit> units) {
    for (const Unit& unit : units) {
        if (value != 0 && value % unit.scale == 0) return concat(value / unit.scale, ' ', unit.label);
    }
    return "0";
}

}  // namespace

std::optional<std::size_t> read_size(std::string_view text) {
    const std::optional<double> bytes = read_scaled(text, size_units, 1);
    if (!bytes) return std::nullopt;
    return static_cast<std::size_t>(*bytes);
}

std::optional<std::chrono::nanoseconds> read_duration(std::string_view text) {
    const std::optional<double> nanoseconds = read_scaled(text, time_units, second);
    if (!nanoseconds) return std::nullopt;
    return std::chrono::nanoseconds(static_cast<std::int64_t>(*nanoseconds));
}

std::optional<bool> read_switch(std::string_view text) {
    const std::string word = lowercase(trim(text));
    if (word == "on" || word == "yes" || word == "y" || word == "true" || word == "1") return true;
    if (word == "off" || word == "no" || word == "n" || word == "false" || word == "0") return false;
    return std::nullopt;
}

std::string format_size(std::size_t bytes) {
    return format_scaled(bytes, size_units);
}

std::string format_duration(std::chrono::nanoseconds duration) {
    if (duration.count() < 0) return concat(duration.count(), " ns");
    return format_scaled(static_cast<std::uint64_t>(duration.count()), time_units);
}

std::size_t parse_size(std::string_view text) {
    if (const auto bytes = read_size(text)) return *bytes;
    fail(Code::invalid_argument, quote(text), " is not a size, such as 512, 64k or 1.5 MiB");
}

std::chrono::nanoseconds parse_duration(std::string_view text) {
    if (const auto duration = read_duration(text)) return *duration;
    fail(Code::invalid_argument, quote(text), " is not a time, such as 10us, 250 ms or 2.5s");
}

}  // namespace weft::detail
