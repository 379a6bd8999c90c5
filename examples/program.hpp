// Helpers for the longer examples that have nothing to do with weft: numeric flags, and a main().
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace example {

struct Flag {
    std::string_view name;
    std::uint32_t* value;
    std::uint32_t most;
};

inline void read_flags(std::span<char*> arguments, std::initializer_list<Flag> flags) {
    for (std::size_t next = 0; next < arguments.size(); next += 2) {
        const auto* const flag = std::ranges::find(flags, arguments[next], &Flag::name);
        if (flag == flags.end()) throw std::invalid_argument("there is an unknown argument");
        const std::string_view text = next + 1 < arguments.size() ? arguments[next + 1] : "";
        const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), *flag->value);
        if (error != std::errc() || end != text.data() + text.size() || *flag->value == 0 ||
            *flag->value > flag->most) {
            throw std::invalid_argument(std::string(flag->name) + " must be a number from 1 to " +
                                        std::to_string(flag->most));
        }
    }
}

/// The exit status: 2 for wrong use, and 1 for any other exception.
template <class Program>
int run(const char* name, const char* usage, Program program) noexcept {
    try {
        program();
        return 0;
    } catch (const std::invalid_argument& error) {
        std::fprintf(stderr, "%s: %s\nusage: %s %s\n", name, error.what(), name, usage);
        return 2;
    } catch (const std::bad_alloc&) {
        std::fprintf(stderr, "%s: there is not enough memory\n", name);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s: %s\n", name, error.what());
    }
    return 1;
}

/// A bijective hash: nearby inputs give unrelated outputs.
constexpr std::uint64_t scramble(std::uint64_t value) noexcept {
    constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
    for (int round = 0; round < 3; ++round) value = (value ^ value >> 32U) * odd + 1;
    return value ^ value >> 32U;
}

}  // namespace example
